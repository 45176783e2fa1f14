"""What is done to every model's text: written forms, and then the caller's replacements."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from asr_server.options import Options
from asr_server.text import written_forms
from asr_server.transcript import Segment
from asr_server.transcripts.editing.replacements import Replacer
from asr_server.transcripts.editing.rewriting import TracedText, rewritten


class Finisher:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._replacer = Replacer(options.replacements)

    async def finish(self, segments: Sequence[Segment]) -> tuple[Segment, ...]:
        if self._options.itn and not self._options.script:  # a script has its own forms
            segments = [
                segment
                for language, run in groupby(segments, self._language_of)
                for segment in rewritten(list(run), partial(_write_forms, language))
            ]
        if self._replacer.has_work:
            segments = await asyncio.to_thread(self._replacer.apply, segments)
        return tuple(segments)

    def _language_of(self, segment: Segment) -> str | None:
        return self._options.written_language(segment.language)


def _write_forms(language: str | None, text: TracedText) -> None:
    text.edit(written_forms.edits(text.characters, language))
