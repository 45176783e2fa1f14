"""Record what FunASR's own model computes from the seeded checkpoint.

The `funasr` package is needed for this alone (1.4.16 made the committed file):

    python -m tests.families.make_fun_asr_fixtures
"""

import tempfile
from pathlib import Path

import funasr.models.llm_asr.adaptor  # registers the classes that the config names
import funasr.models.sense_voice.model  # noqa: F401
import numpy as np
import torch
import transformers
from funasr.frontends.wav_frontend import WavFrontend
from funasr.models.fun_asr_nano.model import FunASRNano

from tests.support import seeded

with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
    folder = seeded.write_fun_asr(Path(scratch), "original")
    config = seeded.original_config() | {"llm_conf": {"init_param_path": folder / "Qwen3-0.6B"}}
    model = FunASRNano(**config, input_size=560).eval()
    model.load_state_dict(torch.load(folder / "model.pt")["state_dict"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "Qwen3-0.6B/tokenizer.json")
    )
    frontend = WavFrontend(window="hamming", n_mels=80, lfr_m=7, lfr_n=6, dither=0)
    recorded = {}
    for number, (options, seconds) in enumerate(seeded.CASES):
        language = {"zh": "中文", "en": "英文"}.get(options.get("language"))
        text = model.get_prompt(options.get("keywords", []), language, options.get("itn", True))
        audio = torch.tensor(seeded.sound(seconds))
        features, _ = frontend(audio[None], [len(audio)])
        chat = model.generate_chatml(text, audio)
        embeddings, _, batch, ids, _ = model.inference_prepare(
            [chat], tokenizer=tokenizer, frontend=frontend, device="cpu"
        )
        answer = model.llm.generate(
            inputs_embeds=embeddings,
            max_new_tokens=seeded.NEW_TOKENS,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        start, count = batch["fbank_beg"].item(), batch["fake_token_len"].item()
        case = {
            "features": features[0, :, ::7],  # every seventh column, to keep the file small
            "rows": embeddings[0, start : start + count],
            "prompt": ids[0],
            "tokens": answer.sequences[0],
            "logprobs": torch.cat(answer.logits).log_softmax(-1).amax(-1),
        }
        recorded |= {f"{name}{number}": tensor.numpy() for name, tensor in case.items()}
    np.savez_compressed(Path(__file__).with_name("fun_asr_fixtures.npz"), **recorded)
