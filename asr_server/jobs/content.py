"""Render a completed job, and work out an edit of it. These may run in a process of their own."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from asr_server import fields
from asr_server.errors import DamagedJob, InvalidOption, TooLarge
from asr_server.jobs import passages
from asr_server.jobs.folder import Folder
from asr_server.jobs.index import BLOCK_SEGMENTS, NoIndex, is_intact, read_index, write_index
from asr_server.jobs.job import Edit
from asr_server.options import Options, Pairs
from asr_server.text.words import tidy
from asr_server.transcript import Segment, Span, Transcript
from asr_server.transcripts.editing.corrections import (
    Correction,
    TimedCorrection,
    as_whole,
    corrected_segment,
    corrected_segments,
    places_of,
    require_speakers,
    timed,
    with_timed,
)
from asr_server.transcripts.editing.replacements import with_replacements
from asr_server.transcripts.editing.restructuring import Outline, blank
from asr_server.transcripts.formats import stored, to_json
from asr_server.transcripts.formats.layout import Format, Layout
from asr_server.transcripts.formats.render import Rendering, rendering

MOST_ADDED_CHARACTERS = 2000  # to one segment
MOST_CHARACTERS = 20_000  # of segments that have been joined
MOST_NAME_CHARACTERS = 100
MOST_STEPS, MOST_ADDED_SEGMENTS = 1000, 20_000  # in one edit, and in all
NO_REQUEST = "The options that this job was sent with are damaged, so the default layout is used."

Rows = Mapping[int, str]  # corrections as the database holds them, by segment


class Edited(NamedTuple):
    rows: Rows  # those that have changed
    segments: bytes  # the same, as a JSON list of segments, apart from any that are now empty


def prepared(folder: Folder, transcript: Transcript) -> bytes:
    """A new transcript in its stored form. A long one gets its index now, not at its first edit."""
    if len(transcript.segments) > BLOCK_SEGMENTS * 4:
        write_index(folder.index, transcript)
    return stored.written(transcript)


def rendered(folder: Folder, rows: Rows, given: dict[str, Any], replacements: Pairs) -> Rendering:
    """The transcript with its corrections and then these replacements, in the `given` layout.

    Layout that is not given is as the job was submitted.
    """
    transcript = with_timed(folder.transcript(), _parsed(folder, rows))
    transcript = with_replacements(transcript, replacements)
    try:
        options, layout = folder.request(with_references=False)
    except DamagedJob:
        options, layout = Options(diarize=any(s.speaker for s in transcript.segments)), Layout()
        transcript = replace(transcript, warnings=(*transcript.warnings, NO_REQUEST))
    options, kept = layout.applied_to(options), fields.changed(layout)
    kind: Format | None = None
    if given.get("response_format") == "tsv":
        kind, given = "tsv", given | {"response_format": "text"}
    if given.get("response_format", layout.response_format) != "verbose_json":
        kept.pop("timestamp_granularities", None)
    if not all(segment.speaker for segment in transcript.segments):  # a correction removed one
        options = replace(options, diarize=False)
    layout = fields.parse(Layout, kept | given).showing(options)
    _require_at_hand(layout, transcript)
    return rendering(transcript, layout, kind)


def filed_rows(folder: Folder) -> Rows:
    """The corrections that version 1 of the schema kept in a file, with their words timed."""
    transcript = folder.transcript()
    segments = dict(enumerate(transcript.segments))
    return {
        number: timed(correction, segments, number, transcript.duration).model_dump_json()
        for number, correction in folder.filed_corrections(len(segments)).items()
    }


def passages_of(folder: Folder, rows: Rows) -> list[passages.Passage]:
    return passages.of_speech(with_timed(folder.transcript(), _parsed(folder, rows)))


def spans_of(folder: Folder, rows: Rows, speaker: str) -> list[Span]:
    """Where the speaker has words, and nobody else has."""
    segments = with_timed(folder.transcript(), _parsed(folder, rows)).segments
    require_speakers([speaker], (segment.speaker for segment in segments))
    nearby = (segments[max(0, place - 3) : place + 4] for place in range(len(segments)))
    return [
        Span(own.start, own.end)
        for own, near in zip(segments, nearby, strict=True)
        if own.speaker == speaker
        and not any(s.speaker != speaker and s.start < own.end and own.start < s.end for s in near)
    ]


def edited_by_index(folder: Folder, rows: Rows, edit: Edit) -> Edited:
    """Work out an edit that only changes some segments, from their `rows`. Raises NoIndex."""
    ids, before = edit.ids, _parsed(folder, rows)
    segments, duration = read_index(folder.index, {id + step for id in ids for step in (-1, 0, 1)})
    if ids - segments.keys() - before.keys():  # a new segment needs its place among all
        raise NoIndex
    return _edited(segments, duration, before, edit)


def edited_whole(folder: Folder, rows: Rows, edit: Edit) -> Edited:
    """Work out any edit, from the whole transcript. It leaves an index for the next edits."""
    transcript = folder.transcript()
    if not (edit.speakers or edit.steps or edit.put) or not is_intact(folder.index):
        write_index(folder.index, transcript)
    segments = dict(enumerate(transcript.segments))
    return _edited(segments, transcript.duration, _parsed(folder, rows), edit)


def _edited(
    segments: Mapping[int, Segment], duration: int, before: dict[int, TimedCorrection], edit: Edit
) -> Edited:
    after = dict(before)
    for given in edit.segments:
        if given.id not in segments and given.id not in before:
            raise InvalidOption(
                f"There is no segment {given.id}. The ids are those of verbose_json.", "segments"
            )
        after[given.id] = _changed(segments, duration, after, given.id, given)
    if edit.put or edit.steps:
        after |= _restructured(segments, duration, after, edit)
    if edit.speakers:
        speakers = {n: each.speaker for n, each in corrected_segments(segments, after).items()}
        require_speakers(edit.speakers, speakers.values())
        for number, speaker in speakers.items():
            if speaker and edit.speakers.get(speaker, speaker) != speaker:
                renaming = Correction(speaker=edit.speakers[speaker])
                after[number] = _changed(segments, duration, after, number, renaming)
    changed = {n: after[n] for n in sorted(after) if after[n] != before.get(n)}
    now = corrected_segments({n: segments[n] for n in changed if n in segments}, changed).values()
    bodies = [body.wire() for body in to_json.segments([each for each in now if each.text])]
    rows = {number: each.model_dump_json(exclude_none=True) for number, each in changed.items()}
    return Edited(rows, json.dumps(bodies, ensure_ascii=False).encode())


def _changed(
    segments: Mapping[int, Segment],
    duration: int,
    corrections: Mapping[int, TimedCorrection],
    number: int,
    given: Correction,
) -> TimedCorrection:
    """The segment's correction, with a new text or speaker."""
    now, original = corrections.get(number, TimedCorrection()), segments.get(number) or blank(None)
    _check_size(given, max(len(original.text), len(now.text or "") if now.place is not None else 0))
    if given.text not in (None, now.text) and now.place is None:
        # A segment that was added may lie in the pause.
        may_grow = all(each.place is None for each in corrections.values())
        text = Correction(text=given.text, speaker=now.speaker)
        now = timed(text, segments, number, duration, may_grow)
    elif given.text is not None and given.text != now.text:  # its own words have the true times
        own = corrected_segment(original, number, now)
        if not (own.words or tidy(given.text) == ""):
            raise InvalidOption(f"Segment {number} was removed. Use insert or put.", "segments")
        words = (
            timed(given, {number: own}, number, duration, may_grow=False).words if own.words else ()
        )
        kept = tuple((w.start, w.end, w.text, w.probability) for w in own.words)
        now = now.model_copy(update={"text": given.text, "words": words or kept})
    return now if given.speaker is None else now.model_copy(update={"speaker": given.speaker})


def _restructured(
    segments: Mapping[int, Segment],
    duration: int,
    corrections: Mapping[int, TimedCorrection],
    edit: Edit,
) -> dict[int, TimedCorrection]:
    if len(edit.steps) > MOST_STEPS or len(edit.put) > MOST_ADDED_SEGMENTS:
        raise TooLarge("The edit has too many steps. Send it in parts.", "segments")
    current = corrected_segments(segments, corrections)
    outline = Outline(current, places_of(current, corrections), duration)
    for whole in edit.put:
        outline.put(whole)
    for step in edit.steps:
        getattr(outline, type(step).__name__.lower())(step)
    if len(outline.segments) > len(segments) + MOST_ADDED_SEGMENTS:
        raise TooLarge(f"A job can have {MOST_ADDED_SEGMENTS} segments added.", "segments")
    found = {id: as_whole(outline.segments[id], outline.places[id]) for id in outline.changed}
    for correction in found.values():
        _check_size(correction, MOST_CHARACTERS)
    return found


def _check_size(given: Correction, characters: int) -> None:
    """`characters` is the length that the text starts from."""
    most = {
        "text": min(characters, MOST_CHARACTERS) + MOST_ADDED_CHARACTERS,
        "speaker": MOST_NAME_CHARACTERS,
    }
    for name, limit in most.items():
        if len(getattr(given, name) or "") > limit:
            raise TooLarge(f"The {name} of a segment is too long. Shorten it.", "segments")


def _parsed(folder: Folder, rows: Rows) -> dict[int, TimedCorrection]:
    with suppress(ValueError):
        return {n: TimedCorrection.model_validate_json(body) for n, body in rows.items()}
    raise folder.damaged("corrections")


def _require_at_hand(layout: Layout, transcript: Transcript) -> None:
    segments = transcript.segments
    if layout.response_format == "diarized_json" and not all(s.speaker for s in segments):
        raise InvalidOption(
            "Not every segment of this job has a speaker. Submit the recording with diarize=true, "
            "or use verbose_json.",
            "response_format",
        )
    if layout.wants_words and segments and not any(segment.words for segment in segments):
        raise InvalidOption(
            "This job has no word times. Submit it again, with a model that gives them.",
            "timestamp_granularities",
        )
