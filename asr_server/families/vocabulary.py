"""Text to tokens and back, for the byte-level BPE that every family uses."""

import io
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models

from asr_server.errors import ModelLoadError
from asr_server.families.checkpoint import Checkpoint

# Byte-level BPE spells printable bytes as themselves, and the rest as characters from 256 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(_OTHERS)
}


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint, subfolder: str = "") -> None:
        self._name = checkpoint.name
        config = checkpoint.json(str(Path(subfolder, "tokenizer_config.json")))
        self._tokenizer = _read_tokenizer(checkpoint.folder / subfolder, config)
        self._controls: dict[str, int] = {
            **{t.content: id for id, t in self._tokenizer.get_added_tokens_decoder().items()},
            **checkpoint.json(str(Path(subfolder, "added_tokens.json"))),
        }
        for id, token in config.get("added_tokens_decoder", {}).items():
            self._controls[token["content"]] = int(id)
        self._control_ids = set(self._controls.values())

    def control(self, name: str) -> int:
        """The id of a control token such as <|im_end|>."""
        found = self._controls.get(name, self._tokenizer.token_to_id(name))
        if found is None:
            raise ModelLoadError(f"The tokenizer of {self._name} lacks the token {name}.")
        return int(found)

    def encode(self, text: str) -> list[int]:
        """Plain text. It goes around the tokenizer's search for control tokens, so has none."""
        tokenizer = self._tokenizer
        text = text.encode(errors="replace").decode()  # lone surrogates
        if tokenizer.normalizer:
            text = tokenizer.normalizer.normalize_str(text)
        pieces = tokenizer.pre_tokenizer.pre_tokenize_str(text)
        return [token.id for piece, _ in pieces for token in tokenizer.model.tokenize(piece)]

    def bytes_of(self, token: int) -> bytes:
        """The UTF-8 bytes of a text token, and none for a control token."""
        spelling = None if token in self._control_ids else self._tokenizer.id_to_token(token)
        return bytes(_BYTES[character] for character in spelling or "")


def blanked(pieces: list[bytes], tag: bytes) -> list[bytes]:
    """Tokens' bytes with spaces in place of a tag, however the tokens split it."""
    text = io.BytesIO(b"".join(pieces).replace(tag, b" " * len(tag)))
    return [text.read(len(piece)) for piece in pieces]


def _read_tokenizer(folder: Path, config: dict[str, Any]) -> Tokenizer:
    try:
        if (folder / "tokenizer.json").exists():
            return Tokenizer.from_file(str(folder / "tokenizer.json"))
        vocabulary, merges = models.BPE.read_file(
            str(folder / "vocab.json"), str(folder / "merges.txt")
        )
        # These files do not say how text is split into words. transformers knows.
        import transformers

        name = config.get("tokenizer_class", "WhisperTokenizer").removesuffix("Fast")
        built: Tokenizer = getattr(transformers, name)(vocabulary, merges).backend_tokenizer
        return built
    except Exception as error:  # the library raises a bare Exception
        raise ModelLoadError(
            f"Cannot read a tokenizer in {folder}: {error}. It needs tokenizer.json, or vocab.json "
            "with merges.txt; for a fine-tuned model, copy them from its base model."
        ) from None
