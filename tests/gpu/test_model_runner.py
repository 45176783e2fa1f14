"""GPUs use vLLM's V2 model runner, and CPUs its V1. Triton's interpreter runs the V2 on a CPU.

That covers the runner's handling of our embeddings, its sampler and its cache blocks. It does not
cover CUDA's attention kernels, graphs or float16.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.support.digits import FOLDER, needs_espeak, unseen
from tests.support.media import wav
from tests.support.server import MODEL, started
from tests.support.speech import SENTENCES, say

HERE = Path(__file__).parent
INTERPRETED = {
    "PYTHONPATH": os.pathsep.join(map(str, [HERE / "triton_interpreter", HERE.parents[1]])),
    "TRITON_INTERPRET": "1",
    "VLLM_USE_V2_MODEL_RUNNER": "1",
    "ASR_STALL_SECONDS": "600",
}


@contextmanager
def on_the_v2_runner(model):
    arguments = ["--model", model, "--engine", "vllm", "--batch-size", 2, "--verbose"]
    with started(*arguments, variables=INTERPRETED) as server:
        assert "Using V2 Model Runner" in server.wait_until_ready().log
        yield server


def texts(server, clips, **options):
    with ThreadPoolExecutor(len(clips)) as pool:
        return [a.text for a in pool.map(lambda clip: server.transcribe(clip, **options), clips)]


def test_whisper_writes_what_it_does_on_the_v1_runner(server):
    clips = [wav(say(sentence)) for sentence in SENTENCES[:3]]  # the third takes a used slot
    with on_the_v2_runner(MODEL) as interpreted:
        assert texts(interpreted, clips) == texts(server, clips)


@needs_espeak
def test_prompt_embeddings_with_a_penalty_write_what_they_do_on_the_v1_runner(digits_server):
    clips = [clip for _, clip in unseen(4)]
    penalty = {"extra_body": {"repetition_penalty": 1.3, "frequency_penalty": 1}}
    with on_the_v2_runner(FOLDER) as interpreted:
        assert texts(interpreted, clips, **penalty) == texts(digits_server, clips)
        assert interpreted.metric("asr_penalties_overridden_total") == len(clips)
