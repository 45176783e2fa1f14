"""When one result may replace another without --overwrite, and the words that announce it."""

from typing import Literal, NamedTuple

from asr_server.batch import older
from asr_server.batch.record import Entry, Record
from asr_server.text.languages import NAMES

CORRECTED = "holds your corrections"
_TEXTS = {"transcribe": "a transcript", "translate": "a translation"}


class Change(NamedTuple):
    """Something that a run does to what is on disk already."""

    verb: Literal["replace", "remove", "rename"]
    subject: str
    writer: Entry | None = None  # of the text that would be lost, if this command wrote it

    @property
    def planned(self) -> str:
        return f"Would {self.verb} {self.subject}."

    @property
    def done(self) -> str:
        return f"{self.verb.capitalize()}d {self.subject}."


def objection(record: Record, old: Entry, new: Entry) -> str | None:
    """Why the new text is no newer version of the old, if it is not. It follows a file's name.

    Before it is transcribed, `new` has no digest, and only what the options say.
    """
    if old.is_silent:
        return None
    task, new_task = older.task_of(record, old), older.task_of(record, new)
    if task and new_task and task != new_task:
        return f"holds {_TEXTS[task]}, and this run makes {_TEXTS[new_task]}"
    if not task:
        return "may hold a transcript or a translation, which an earlier release did not record"
    if new.sha256 not in ("", old.sha256):  # the recording has changed, and so may its speech
        return None
    if new.is_silent:
        return "holds text, and this run found no speech in the same recording"
    if old.language and new.language and _language_of(old) != _language_of(new):
        return f"was made from {_language_of(old)}, and this run takes it for {_language_of(new)}"
    if not old.task and old.language == "zh" and task == "transcribe":
        return (
            "may be in Simplified or Traditional Chinese, which an earlier release did not record"
        )
    return None


def _language_of(entry: Entry) -> str:
    name = NAMES.get(entry.language or "", entry.language or "").title()
    is_traditional = entry.traditional and entry.language == "zh" and entry.task == "transcribe"
    return f"Traditional {name}" if is_traditional else name
