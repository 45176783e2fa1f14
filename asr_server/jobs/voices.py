"""The voices that a key has asked to have remembered. All methods block."""

import secrets
import time
from dataclasses import replace

import sqlalchemy as sa

from asr_server.diarization.references import KeptSample
from asr_server.errors import Conflict, UnknownVoice
from asr_server.jobs.job import Voice
from asr_server.keyring import Caller
from asr_server.options import MOST_SPEAKERS, Options

FORMAT_VERSION = 1  # of a sample: a WAV file, mono at 16 kHz
VOICES = sa.table(
    "asr_voices",
    *map(sa.column, ("id", "owner", "key_digest", "name", "created_at", "format_version")),
    sa.column("sample", sa.LargeBinary),
)


class Voices:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._samples: dict[str, KeptSample] = {}  # by id, with the embeddings that they have got

    def add(self, caller: Caller, name: str, sample: bytes) -> Voice:
        if len(self.of(caller.owner)) >= MOST_SPEAKERS:
            raise Conflict(f"A key can have {MOST_SPEAKERS} voices remembered. Delete one first.")
        id = f"speaker_{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"
        voice = Voice(id=id, name=name, created_at=int(time.time()))
        own = {"owner": caller.owner, "key_digest": caller.key_digest, "sample": sample}
        row = voice.model_dump(exclude={"object"}) | own | {"format_version": FORMAT_VERSION}
        with self._engine.begin() as connection:
            connection.execute(sa.insert(VOICES).values(row))
        return voice

    def of(self, owner: str) -> list[Voice]:
        query = sa.select(VOICES.c.id, VOICES.c.name, VOICES.c.created_at).order_by(VOICES.c.id)
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(VOICES.c.owner == owner)).mappings()
            return [Voice(**row) for row in rows]

    def delete(self, owner: str, id: str) -> None:
        if id not in {voice.id for voice in self.of(owner)}:
            raise UnknownVoice("This key has no such voice. GET /v1/audio/speakers lists its own.")
        with self._engine.begin() as connection:
            connection.execute(sa.delete(VOICES).where(VOICES.c.id == id))
        self._samples.pop(id, None)

    def added_to(self, options: Options, owner: str) -> Options:
        """The options with the owner's voices, unless the caller names the speakers in order."""
        names, samples = options.known_speaker_names, options.known_speaker_references
        if not options.by_voice or len(names) != len(samples):
            return options
        for voice in self.of(owner):
            is_wanted = voice.name not in options.known_speaker_names and len(names) < MOST_SPEAKERS
            if is_wanted and (sample := self._sample(voice.id)):
                names, samples = (*names, voice.name), (*samples, sample)
        return replace(options, known_speaker_names=names, known_speaker_references=samples)

    def forget_deleted(self) -> None:
        """Drop from memory what another replica, or the operator, has deleted."""
        if held := set(self._samples):
            with self._engine.connect() as connection:
                for id in held - set(connection.scalars(sa.select(VOICES.c.id))):
                    self._samples.pop(id, None)

    def _sample(self, id: str) -> KeptSample | None:
        if id not in self._samples:
            with self._engine.connect() as connection:
                if data := connection.scalar(sa.select(VOICES.c.sample).where(VOICES.c.id == id)):
                    self._samples[id] = KeptSample(data)
        return self._samples.get(id)
