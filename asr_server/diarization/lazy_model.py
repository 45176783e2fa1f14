"""The speaker model's files, which are fetched when speakers are first asked for."""

import asyncio
import time

from asr_server.diarization.snippets import SpeakerModel
from asr_server.errors import ModelLoadError

STAND_IN_SECONDS = 600  # after this, the better model is tried again


class LazySpeakerModel:
    def __init__(self, name: str | None) -> None:
        self.name = name
        self._found: SpeakerModel | None = None
        self._finding: asyncio.Task[SpeakerModel] | None = None
        self._tried_at = 0.0

    async def get(self) -> SpeakerModel:
        """The model's files, which are fetched if they are not at hand.

        Callers share one download, which goes on if they hang up. A failure is tried again.
        A stand-in, which has warnings, is used while the better model is tried in the background.
        """
        is_stale = time.monotonic() >= self._tried_at + STAND_IN_SECONDS
        is_wanted = not self._found or (self._found.warnings and is_stale)
        if not self._finding or (self._finding.done() and is_wanted):
            self._finding = asyncio.create_task(self._find())
        return self._found or await asyncio.shield(self._finding)

    async def _find(self) -> SpeakerModel:
        from asr_server.diarization.model_files import find_speaker_model

        try:
            self._found = await asyncio.to_thread(find_speaker_model, self.name)
        except ModelLoadError:
            if not self._found:
                raise
        self._tried_at = time.monotonic()
        assert self._found
        return self._found
