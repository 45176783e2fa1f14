"""A conformer's tokens: how each is spelt, and which of them a language may use."""

import re
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray
from tokenizers import Tokenizer

from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints.checkpoint import Checkpoint

# Latin letters are allowed everywhere, for names and abbreviations.
_OWN_SCRIPTS = dict.fromkeys(("bg", "ru", "uk"), r"\p{Cyrillic}") | {
    "el": r"\p{Greek}",
    "ja": r"\p{Han}\p{Hiragana}\p{Katakana}",
}


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint, size: int) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
        except Exception as error:  # the library raises a bare Exception
            raise ModelLoadError(
                f"Cannot read the tokenizer.json of {checkpoint.name}: {error}. For a fine-tuned "
                "model, copy it from its base model."
            ) from None
        self.data = [_bytes(self._tokenizer.id_to_token(token) or "") for token in range(size)]
        self.spellings = [data.decode(errors="replace") for data in self.data]
        self.foreign_to = cache(self._foreign_to)

    def encode(self, text: str) -> list[int]:
        """Plain text. It goes around the tokenizer's search for control tokens, so has none."""
        pieces = re.findall("▁?[^▁]+|▁", text.replace(" ", "▁"))
        return [token.id for piece in pieces for token in self._tokenizer.model.tokenize(piece)]

    def _foreign_to(self, language: str | None) -> NDArray[np.bool_]:
        """The tokens in another script than the language's."""
        own = _OWN_SCRIPTS.get(language or "", "") if language else r"\p{L}"
        foreign = regex.compile(rf"(?V1)[\p{{L}}--[\p{{Latin}}\p{{Common}}{own}]]")
        return np.array([bool(foreign.search(spelling)) for spelling in self.spellings])


def _bytes(token: str) -> bytes:
    """Nothing for a control token."""
    if byte := re.fullmatch("<0x(..)>", token):
        return bytes.fromhex(byte[1])
    return b"" if re.fullmatch("<.+>", token) else token.replace("▁", " ").encode()
