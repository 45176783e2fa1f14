"""Train the digits test model, and save it in this folder, in Fun-ASR's layout. Needs espeak-ng.

.venv/bin/python models/fun-asr-digits/train.py
"""

import base64
import io
import math
import random
import subprocess
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile
import torch
import yaml
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import nn
from torch.nn import functional as F
from transformers import Qwen3ForCausalLM

from asr_server.audio.recording import Recording
from asr_server.models.checkpoints.find import find_checkpoint
from asr_server.models.fun_asr import network
from asr_server.models.fun_asr.card import WINDOW_SECONDS
from asr_server.models.fun_asr.features import features
from asr_server.models.fun_asr.prompt import SYSTEM, instruction
from asr_server.models.fun_asr.sizes import AdaptorSize, EncoderSize
from asr_server.models.tokens import chat
from asr_server.models.tokens.vocabulary import Vocabulary
from asr_server.options import Options

HERE = Path(__file__).parent
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
CLIPS, STEPS, BATCH, PEAK_RATE, WIDTH = 4000, 3000, 32, 1e-3, 128
ENCODER = EncoderSize(WIDTH, attention_heads=4, linear_units=256, num_blocks=2, tp_blocks=1)
ADAPTOR = AdaptorSize(WIDTH, ffn_dim=256, n_layer=2, attention_heads=4)
CTC_DECODER = AdaptorSize(WIDTH, ffn_dim=128, n_layer=0)
TEXT = {
    "hidden_size": WIDTH, "intermediate_size": 256, "num_hidden_layers": 2, "head_dim": 32,
    "num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": True,
}  # fmt: skip
# The CTC head's own vocabulary: every byte, then each digit bare and after a space.
CTC_TOKENS = [bytes([b]) for b in range(256)] + [
    (s + d).encode() for d in DIGITS for s in ("", " ")
]


def is_held_out(words):
    """A fifth of the longer strings is never trained on, so that tests have unseen ones."""
    return len(words) > 2 and zlib.crc32(" ".join(words).encode()) % 5 == 0


def speak(words, speed, pitch=50):
    command = ["espeak-ng", "-v", "en-us", "-s", str(speed), "-p", str(pitch), "--stdout"]
    return subprocess.check_output([*command, " ".join(words)])


def example(rng):
    """Words, and their features as the server would compute them."""
    while is_held_out(words := rng.choices(DIGITS, k=rng.choices([1, 2, 3, 4], [1, 2, 3, 4])[0])):
        pass
    spoken = speak(words, rng.randint(135, 185), rng.choice([50, rng.randint(40, 60)]))
    audio, rate = soundfile.read(io.BytesIO(spoken))
    audio = np.pad(audio, [rng.choice([0, rng.randint(0, rate // 2)]) for _ in range(2)])
    noise = rng.choice([0, 10 ** rng.uniform(-5, -2.7)])
    audio += noise * np.random.default_rng(rng.getrandbits(32)).normal(size=len(audio))
    file = io.BytesIO()
    soundfile.write(file, audio.clip(-1, 1), rate, format="WAV")
    recording = Recording(file, Options(), WINDOW_SECONDS)
    windows = [window for found in iter(recording.read, None) for window in found]
    return (words, features(torch.tensor(windows[0].samples))) if windows else example(rng)


def random_instruction(rng):
    options = Options(
        prompt=" ".join(rng.choices(DIGITS, k=3)) if rng.random() < 0.05 else "",
        keywords=tuple(rng.sample(DIGITS, rng.randint(1, 2))) if rng.random() < 0.1 else (),
        itn=rng.random() < 0.8,
    )
    return instruction(options, rng.choice([None, "en"]))


def make_tokenizer(rng):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    texts = [f"system\n{SYSTEM}\nuser\n{random_instruction(rng)}\nassistant" for _ in range(200)]
    tokenizer.train_from_iterator(texts + [f"{digit} {digit}" for digit in DIGITS] * 50, trainer)
    (HERE / "Qwen3").mkdir(exist_ok=True)
    tokenizer.save(str(HERE / "Qwen3/tokenizer.json"))
    return Vocabulary(find_checkpoint(str(HERE)), "Qwen3"), tokenizer.get_vocab_size()


def loss(model, vocabulary, batch, user):
    x, valid = network.padded([rows for _, rows in batch])
    states = model["audio_encoder"](x, valid)
    adapted = model["audio_adaptor"](states, valid)
    embed = model["llm"].get_input_embeddings()
    before = embed(torch.tensor(chat.opening(vocabulary, SYSTEM, user)))
    inputs, labels, spelt = [], [], []
    for (words, rows), audio in zip(batch, adapted, strict=True):
        answer = [*vocabulary.encode(" ".join(words)), vocabulary.control("<|im_end|>")]
        after = embed(torch.tensor(chat.closing(vocabulary) + answer))
        inputs.append(torch.cat([before, audio[: network.rows_kept(len(rows))], after]))
        labels.append(torch.tensor([-100] * (len(inputs[-1]) - len(answer)) + answer))
        spelt += [CTC_TOKENS.index((" " * bool(n) + w).encode()) for n, w in enumerate(words)]
    text = model["llm"](
        inputs_embeds=nn.utils.rnn.pad_sequence(inputs, batch_first=True),
        labels=nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100),
    ).loss
    odds = model["ctc"]["ctc_lo"](model["ctc_decoder"](states, valid)).log_softmax(-1)
    lengths = torch.tensor([len(words) for words, _ in batch])
    return text, F.ctc_loss(
        odds.transpose(0, 1), torch.tensor(spelt), valid.sum(1), lengths, blank=len(CTC_TOKENS)
    )


def save(model):
    state = {name: tensor.to(torch.bfloat16) for name, tensor in model.state_dict().items()}
    torch.save(state, HERE / "model.pt")
    model["llm"].config.to_json_file(HERE / "Qwen3/config.json")
    lines = [f"{base64.b64encode(token).decode()} {n}\n" for n, token in enumerate(CTC_TOKENS)]
    (HERE / "multilingual.tiktoken").write_text("".join(lines))
    config = {
        "model": "FunASRNano",
        "languages": ["en"],
        "audio_encoder": "SenseVoiceEncoderSmall",
        "audio_encoder_conf": asdict(ENCODER),
        "audio_adaptor": "Transformer",
        "audio_adaptor_conf": asdict(ADAPTOR) | {"downsample_rate": 1, "use_low_frame_rate": True},
        "llm_conf": {"init_param_path": "Qwen3"},
        "ctc_decoder": "Transformer",
        "ctc_decoder_conf": asdict(CTC_DECODER) | {"downsample_rate": 1},
        "ctc_vocab_size": len(CTC_TOKENS) + 1,
    }
    (HERE / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def main():
    rng = random.Random(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    vocabulary, size = make_tokenizer(rng)
    examples = sorted((example(rng) for _ in range(CLIPS)), key=lambda pair: len(pair[1]))
    model = nn.ModuleDict(
        {
            "audio_encoder": network.Encoder(ENCODER),
            "audio_adaptor": network.Adaptor(WIDTH, ADAPTOR),
            "llm": Qwen3ForCausalLM(chat.decoder_config(TEXT | {"vocab_size": size})),
            "ctc_decoder": network.Adaptor(WIDTH, CTC_DECODER),
            "ctc": nn.ModuleDict({"ctc_lo": nn.Linear(WIDTH, len(CTC_TOKENS) + 1)}),
        }
    )
    optimiser = torch.optim.AdamW(model.parameters(), PEAK_RATE, betas=(0.9, 0.98), fused=True)
    for step in range(STEPS):
        rate = min(1, (step + 1) / 150) * (1 + math.cos(math.pi * step / STEPS)) / 2
        optimiser.param_groups[0]["lr"] = PEAK_RATE * rate
        near = rng.randrange(CLIPS)  # clips of like length waste less on padding
        batch = rng.sample(examples[max(0, near - 800) : near + 800], BATCH)
        text, ctc = loss(model, vocabulary, batch, random_instruction(rng))
        optimiser.zero_grad()
        (text + 0.5 * ctc).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        if step % 200 == 0:
            print(f"step {step}: text {text.item():.4f}, CTC {ctc.item():.4f}", flush=True)
    save(model)


if __name__ == "__main__":
    main()
