"""The speaker model's files, which are fetched when speakers are first asked for."""

import asyncio

from asr_server.voice import SpeakerModel


class LazySpeakerModel:
    def __init__(self, name: str | None) -> None:
        self.name = name
        self._finding: asyncio.Future[SpeakerModel] | None = None

    async def get(self) -> SpeakerModel:
        """Callers share one download, which goes on if they hang up. A failure is tried again."""
        from asr_server.checkpoints.speaker_models import find_speaker_model

        if not self._finding or (self._finding.done() and self._finding.exception()):
            self._finding = asyncio.create_task(asyncio.to_thread(find_speaker_model, self.name))
        return await asyncio.shield(self._finding)
