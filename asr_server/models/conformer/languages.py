"""Tell a text's language, since a conformer does not say which one it heard."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any


class Languages:
    def __init__(self, known: Sequence[str]) -> None:
        self.known = known

    def odds(self, text: str) -> dict[str, float]:
        """The probability of each language that the model knows. Others have the rest."""
        if not any(map(str.isalpha, text)):
            return {}
        if len(self.known) == 1:
            return {self.known[0]: 1}
        found = dict(self._identifier.rank(text))
        return {code: found.get(code, 0) for code in self.known}

    @cached_property
    def _identifier(self) -> Any:
        """It takes time and memory, and is not needed where callers give the language."""
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
