"""Tell a text's language, since a conformer does not say which one it heard."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# A text shows its language from this probability on. A model writes a related language as one of
# its own, so those need more than English, which has no close kin.
TELLING, TELLING_FOR_ENGLISH = 0.8, 0.5
ENGLISH_PRIOR = 20  # times as likely as any other, where a text is too short to tell
_WRITTEN_ALIKE = {"hr": ("bs", "sr")}


class Languages:
    def __init__(self, known: Sequence[str]) -> None:
        self._known = known
        # It takes most of a second, which passes while the model loads.
        self._identifier = ThreadPoolExecutor(1).submit(_load_identifier)

    def odds(self, text: str) -> dict[str, float]:
        """The probability of each language that the model knows. Empty if the text cannot tell."""
        odds = self._odds(text)
        least = {code: TELLING_FOR_ENGLISH if code == "en" else TELLING for code in odds}
        return odds if any(odds[code] >= least[code] for code in odds) else {}

    def guess(self, text: str, candidates: Sequence[str]) -> str:
        """The likeliest, however little the text shows."""
        odds = self._odds(text)
        return max(
            candidates or self._known,
            key=lambda code: odds[code] * (ENGLISH_PRIOR if code == "en" else 1),
        )

    def _odds(self, text: str) -> dict[str, float]:
        found = dict(self._identifier.result().rank(text))
        return {
            code: sum(found.get(each, 0) for each in (code, *_WRITTEN_ALIKE.get(code, ())))
            for code in self._known
        }


def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
