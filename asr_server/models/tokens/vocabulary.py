"""Text to tokens and back, for the byte-level BPE that every family uses."""

import io
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint, read_json
from asr_server.models.tokens.added_tokens import added_tokens, tokenizer_folder

# Byte-level BPE spells printable bytes as themselves, and the rest as characters from 256 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(_OTHERS)
}


class Vocabulary:
    def __init__(
        self,
        checkpoint: Checkpoint,
        subfolder: str = "",
        controls: str = "<.*>",
        usual_class: str = "Qwen2Tokenizer",
    ) -> None:
        """An added token is text, unless it is marked special or matches the pattern `controls`.

        `usual_class` is transformers' tokenizer for the family, for files that name none.
        """
        self._name = checkpoint.name
        folder = tokenizer_folder(checkpoint, subfolder)
        self._tokenizer = _read_tokenizer(
            folder, {"tokenizer_class": usual_class} | read_json(folder / "tokenizer_config.json")
        )
        added = added_tokens(folder)
        self._added_ids = {token.text: token.id for token in added}
        self._added_bytes: dict[int, bytes] = {}
        for token in added:
            if token.special or re.fullmatch(controls, token.text):
                self._added_bytes[token.id] = b""
            elif self._tokenizer.model.id_to_token(token.id) is None:
                self._added_bytes[token.id] = token.text.encode()  # as typed, and not byte-level

    def __contains__(self, token: int) -> bool:
        """False for the rows that pad a model's embeddings to a round size."""
        return token in self._added_bytes or self._tokenizer.id_to_token(token) is not None

    def control(self, name: str) -> int:
        """The id of a control token such as <|im_end|>."""
        found = self._added_ids.get(name, self._tokenizer.token_to_id(name))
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
        if token in self._added_bytes:
            return self._added_bytes[token]
        return bytes(_BYTES[character] for character in self._tokenizer.id_to_token(token) or "")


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

        name = config["tokenizer_class"].removesuffix("Fast")
        built: Tokenizer = getattr(transformers, name)(vocabulary, merges).backend_tokenizer
        return built
    except Exception as error:  # the library raises a bare Exception
        raise ModelLoadError(
            f"Cannot read a tokenizer in {folder}: {error}. It needs tokenizer.json, or vocab.json "
            "with merges.txt; for a fine-tuned model, copy them from its base model."
        ) from None
