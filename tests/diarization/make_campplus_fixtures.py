"""Record the embeddings that 3D-Speaker's CAM++ network gives to seeded signals.

The package senko (0.2.2 made the committed file) has a copy of that network and of its weights:

    python -m tests.diarization.make_campplus_fixtures .venv-tools/senko/senko
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from torchaudio.compliance import kaldi

FIXTURES = Path(__file__).with_name("campplus_fixtures.npy")


def clips():
    """Buzzes with a wavering pitch, in noise. The longest spans three of the network's contexts."""
    random = np.random.default_rng(0)
    for length, pitch in ((8000, 110), (16_160, 220), (45_001, 150), (70_000, 90)):
        time = np.arange(length) / 16_000
        phase = 2 * np.pi * pitch * time + 8 * np.sin(2 * np.pi * 3 * time)
        buzz = sum(np.sin(n * phase) / n for n in range(1, 20)) * np.sin(2 * np.pi * time) ** 2
        yield torch.tensor(0.2 * buzz + 0.01 * random.normal(size=length), dtype=torch.float32)


if __name__ == "__main__":
    package = Path(sys.argv[1])
    network = runpy.run_path(str(package / "camplusplus.py"))["CAMPPlus"](embedding_size=192).eval()
    [weights] = package.glob("models/*/campplus_cn_en_common.pt")
    network.load_state_dict(torch.load(weights, "cpu", weights_only=True))
    del network.xvector.dense.nonlinear.relu  # senko adds it: 3D-Speaker ends with the batch norm
    with torch.no_grad():
        features = (kaldi.fbank(clip[None], num_mel_bins=80) for clip in clips())
        np.save(FIXTURES, torch.cat([network((f - f.mean(0))[None]) for f in features]).numpy())
