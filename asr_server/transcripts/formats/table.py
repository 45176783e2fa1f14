"""A transcript as a table, with a row for each segment."""

import csv
import io

from asr_server.transcript import Transcript
from asr_server.transcripts.formats import subtitles


def tsv(transcript: Transcript, with_speakers: bool) -> str:
    """Milliseconds, as OpenAI's Whisper command writes them."""
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t", lineterminator="\n")
    writer.writerow(["start", "end", *["speaker"] * with_speakers, "text"])
    for segment in transcript.segments:
        times = map(subtitles.milliseconds, (segment.start, segment.end))
        cells = [*[segment.speaker or ""] * with_speakers, segment.text]
        # A spreadsheet takes a cell that opens with one of these for a formula.
        writer.writerow([*times, *(" " * c.startswith(tuple("=+-@")) + c for c in cells)])
    return table.getvalue()
