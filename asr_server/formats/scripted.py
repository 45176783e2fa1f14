"""The two steps of an alignment that grow with its script. Each takes and gives plain values."""

from asr_server.editing.alignment import aligned
from asr_server.editing.script import read_script, spoken_text
from asr_server.formats.render import Rendering, rendering
from asr_server.request import Request
from asr_server.transcript import Transcript


def spoken(script: str) -> str:
    return spoken_text(read_script(script))


def rendered(heard: Transcript, script: str, request: Request) -> Rendering:
    return rendering(aligned(heard, read_script(script)), request)
