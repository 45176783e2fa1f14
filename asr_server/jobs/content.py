"""Render a completed job, and work out an edit of it. These may run in a process of their own."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from asr_server import fields
from asr_server.errors import DamagedJob, InvalidOption, TooLarge
from asr_server.jobs.folder import Folder
from asr_server.jobs.index import BLOCK_SEGMENTS, read_index, write_index
from asr_server.jobs.job import Edit
from asr_server.options import Options, Pairs
from asr_server.transcript import Segment, Transcript
from asr_server.transcripts.editing.corrections import (
    Correction,
    TimedCorrection,
    corrected_segment,
    require_speakers,
    timed,
    with_timed,
)
from asr_server.transcripts.editing.replacements import with_replacements
from asr_server.transcripts.formats import stored, to_json
from asr_server.transcripts.formats.layout import Format, Layout
from asr_server.transcripts.formats.render import Rendering, rendering

MOST_ADDED_CHARACTERS = 2000  # to one segment
MOST_NAME_CHARACTERS = 100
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


def edited_by_index(folder: Folder, rows: Rows, edit: Edit) -> Edited:
    """Work out an edit that renames no speaker, from its segments' `rows`. Raises NoIndex."""
    numbers = {segment.id + step for segment in edit.segments for step in (-1, 0, 1)}
    return _edited(*read_index(folder.index, numbers), _parsed(folder, rows), edit)


def edited_whole(folder: Folder, rows: Rows, edit: Edit) -> Edited:
    """Work out any edit, from the whole transcript. It leaves an index for the next edits."""
    transcript = folder.transcript()
    if not edit.speakers or not folder.index.exists():
        write_index(folder.index, transcript)
    segments = dict(enumerate(transcript.segments))
    return _edited(segments, transcript.duration, _parsed(folder, rows), edit)


def _edited(
    segments: Mapping[int, Segment], duration: int, before: dict[int, TimedCorrection], edit: Edit
) -> Edited:
    after = dict(before)

    def change(number: int, given: Correction) -> None:
        _check_size(given, segments[number], number)
        now = after.get(number, TimedCorrection())
        if given.text not in (None, now.text):
            now = timed(
                Correction(text=given.text, speaker=now.speaker), segments, number, duration
            )
        if given.speaker is not None:
            now = now.model_copy(update={"speaker": given.speaker})
        after[number] = now

    for segment in edit.segments:
        if segment.id not in segments:
            raise InvalidOption(
                f"There is no segment {segment.id}. The ids are those of verbose_json.", "segments"
            )
        change(segment.id, segment)
    if edit.speakers:
        speakers = {n: corrected_segment(s, n, after.get(n)).speaker for n, s in segments.items()}
        require_speakers(edit.speakers, speakers.values())
        for number, speaker in speakers.items():
            if speaker and edit.speakers.get(speaker, speaker) != speaker:
                change(number, Correction(speaker=edit.speakers[speaker]))
    changed = {n: after[n] for n in sorted(after) if after[n] != before.get(n)}
    now = (corrected_segment(segments[n], n, correction) for n, correction in changed.items())
    bodies = [body.wire() for body in to_json.segments([each for each in now if each.text])]
    rows = {number: correction.model_dump_json() for number, correction in changed.items()}
    return Edited(rows, json.dumps(bodies, ensure_ascii=False).encode())


def _check_size(given: Correction, original: Segment, number: int) -> None:
    most = {"text": len(original.text) + MOST_ADDED_CHARACTERS, "speaker": MOST_NAME_CHARACTERS}
    for name, limit in most.items():
        if len(getattr(given, name) or "") > limit:
            raise TooLarge(f"The {name} of segment {number} is too long. Shorten it.", "segments")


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
