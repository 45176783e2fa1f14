"""Choose among a file's audio tracks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from av.audio.stream import AudioStream
from av.stream import Disposition

from asr_server.errors import InvalidOption, UnreadableAudio
from asr_server.text.languages import language_code

_SECONDARY = Disposition.comment | Disposition.visual_impaired  # commentary and audio description


@dataclass(frozen=True)
class TrackWish:
    track: int | str | None = None  # a number from 0, a title or a language
    languages: tuple[str, ...] = ()  # preferred, where no track is named


def choose_track(streams: Sequence[AudioStream], wish: TrackWish) -> int:
    if not streams:
        raise UnreadableAudio("The file has no audio track. Send a recording with sound.")
    numbers = range(len(streams))
    if wish.track is None:
        found = [n for n in numbers if _code(streams[n].language) in wish.languages] or [*numbers]
    elif isinstance(wish.track, int):
        found = [n for n in numbers if n == wish.track]
    else:
        name, code = wish.track.strip().casefold(), _code(wish.track)
        found = [n for n in numbers if _title(streams[n]).casefold() == name]
        found = found or [n for n in numbers if code and _code(streams[n].language) == code]
    if not found:
        raise InvalidOption(
            f"There is no audio track {str(wish.track)[:60]!r}. The file has {len(streams)}: "
            f"{describe_tracks(streams)}.",
            "audio_track",
        )

    def rank(number: int) -> tuple[bool, bool]:
        marks = streams[number].disposition
        return not marks & Disposition.default, bool(marks & _SECONDARY)

    return min(found, key=rank)


def describe_tracks(streams: Sequence[AudioStream]) -> str:
    described = []
    for number, stream in enumerate(streams[:12]):
        title = "".join(filter(str.isprintable, _title(stream)[:40]))
        tags = ", ".join(filter(None, [_code(stream.language), title]))
        described.append(f"{number} ({tags})" if tags else str(number))
    return ", ".join(described)


def _title(stream: AudioStream) -> str:
    return (stream.metadata.get("title") or stream.metadata.get("name") or "").strip()


def _code(tag: str | None) -> str | None:
    with suppress(InvalidOption):
        return None if tag in (None, "und") else language_code(tag or "")
    return None
