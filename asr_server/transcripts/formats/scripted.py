"""The two steps of an alignment that grow with its script. Each takes and gives plain values."""

from asr_server.transcript import Transcript
from asr_server.transcripts.editing.alignment import aligned
from asr_server.transcripts.editing.script import read_script, spoken_text
from asr_server.transcripts.formats.layout import Layout
from asr_server.transcripts.formats.render import Rendering, rendering


def spoken(script: str) -> str:
    return spoken_text(read_script(script))


def rendered(heard: Transcript, script: str, layout: Layout) -> Rendering:
    return rendering(aligned(heard, read_script(script)), layout)
