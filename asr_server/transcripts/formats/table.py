"""A transcript as a table, with a row for each segment."""

import csv
import io

from asr_server.transcript import Transcript
from asr_server.transcripts.formats import subtitles


def tsv(transcript: Transcript, with_speakers: bool) -> str:
    """Tab-separated rows, with times in milliseconds as OpenAI's Whisper command has them."""
    table = io.StringIO()
    writer = csv.writer(table, delimiter="\t", lineterminator="\n")
    writer.writerow(
        ["start", "end", "speaker", "text"] if with_speakers else ["start", "end", "text"]
    )
    for segment in transcript.segments:
        times = map(subtitles.milliseconds, (segment.start, segment.end))
        cells = [segment.speaker or "", segment.text] if with_speakers else [segment.text]
        writer.writerow([*times, *map(_as_text, cells)])
    return table.getvalue()


def _as_text(cell: str) -> str:
    """The cell, after a space if a spreadsheet would take it for a formula."""
    return f" {cell}" if cell.startswith(tuple("=+-@")) else cell
