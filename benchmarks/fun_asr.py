"""Fun-ASR-Nano at full size with random weights, beside vLLM's built-in model, over HTTP.

Random weights would never stop, so the decoder is rigged to write the same 24 tokens for any
audio. Every product is still computed in full. The coverage check costs more than with trained
weights, since the opening of each phrase also gets all 24.
"""

import json
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer

from asr_server.models.fun_asr.sizes import AdaptorSize, EncoderSize
from benchmarks import servers
from benchmarks.compare import STOCK
from benchmarks.corpus import arguments, read_clips
from benchmarks.load import measure
from benchmarks.rounds import CLIENTS, Work, speed_ratio, take_turns
from tests.support import seeded

ANSWER = "abcdefghijklmnopqrstuvwx"
CLIPS_PER_ROUND = 32
FRONT_END = {"fs": 16_000, "window": "hamming", "n_mels": 80, "lfr_m": 7, "lfr_n": 6}


def write_checkpoint(folder: Path) -> None:
    tokenizer = Tokenizer.from_file(seeded.write_tokenizer(folder))
    tokenizer.add_special_tokens(["<|AUDIO|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    end = tokenizer.token_to_id("<|im_end|>")
    text = transformers.FunAsrNanoConfig().text_config.to_dict()
    text |= {"tie_word_embeddings": False, "eos_token_id": end, "bos_token_id": None}
    torch.manual_seed(0)
    tensors = {
        name: (0.002 * torch.randn(like.shape) + (like.ndim == 1 and "weight" in name)).bfloat16()
        for name, like in seeded.fun_asr_shapes(EncoderSize(), AdaptorSize(), text).items()
    }
    # Each token of the chain has an axis of its own, which the head maps to the next token.
    for axis, (token, following) in enumerate(
        pairwise([*tokenizer.encode(f"\n{ANSWER}").ids, end])
    ):
        tensors["llm.model.embed_tokens.weight"][token, axis] = 100
        tensors["llm.lm_head.weight"][following, axis] = 1
    save_file(tensors, folder / "model.safetensors")
    sizes = {
        "audio_encoder_conf": asdict(EncoderSize()),
        "audio_adaptor_conf": asdict(AdaptorSize()),
    }
    for name, content in {
        "config": text | sizes | {"architectures": ["FunASRForConditionalGeneration"]},
        "tokenizer_config": {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"},
        "preprocessor_config": {
            "feature_extractor_type": "FunASRFeatureExtractor",
            "processor_class": "FunASRProcessor",
            "frontend_conf": FRONT_END | {"cmvn_file": None},
            "max_length": 200,  # rows that it pads to: these clips' 12 s, not its default of 60 s
            "chunk_length": 12,
        },
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    # No clip is sent twice, or vLLM's prefix cache would spare it the encoder and the prompt.
    warm_up, *clips = [clip for clip in read_clips(given.speech) if 2 < clip.seconds < 12]
    clips = clips[: CLIPS_PER_ROUND * given.rounds]
    work = Work([clips[n :: given.rounds] for n in range(given.rounds)], CLIENTS)
    with tempfile.TemporaryDirectory() as scratch:
        (model := Path(scratch, "nano")).mkdir()
        write_checkpoint(model)
        stock = ["--enforce-eager", "--max-model-len", "1280"]
        fields = {"model": str(model), "temperature": 0}
        ours = [sys.executable, "-m", "benchmarks.fun_asr_card", "serve", "--model", str(model)]
        variables = {"HF_HOME": scratch, "PYTHONPATH": str(Path(__file__).parents[1])}
        contexts = {
            "asr-server": servers.running(ours, variables),
            "with no check": servers.running(ours, variables | {"ASR_CHECK_COVERAGE": "false"}),
            STOCK: servers.stock_vllm(given.peers, str(model), *stock),
        }
        with ExitStack() as stack:
            started = {name: stack.enter_context(context) for name, context in contexts.items()}
            senders = {
                name: partial(measure, server.url, clients=CLIENTS, fields=lambda clip: fields)
                for name, server in started.items()
            }
            for send in senders.values():  # a first request may be slow
                send([warm_up])
            results = take_turns(work, senders)
    audio_seconds = sum(clip.seconds for clip in clips)
    for name, result in results.items():
        assert {text.strip() for text in result.texts} == {ANSWER}, result.texts
        print(
            f"{name}: {audio_seconds / sum(result.seconds):.2f} times real time, ready in "
            f"{started[name].ready_seconds:.0f} s, {started[name].peak_mb / 1024:.1f} GB, "
            f"ratio {speed_ratio(result, results[STOCK])}"
        )


if __name__ == "__main__":
    main()
