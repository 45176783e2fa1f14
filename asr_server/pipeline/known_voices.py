"""Find when people whose voices are known speak in a recording, with no transcription."""

from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.pipeline.flow import Flow
from asr_server.pipeline.speakers import SpeakerLabeller
from asr_server.pool.model import Model
from asr_server.transcript import FoundTurns, seconds


async def find_turns(model: Model, file: BinaryIO, options: Options) -> FoundTurns:
    """Everyone's turns. A voice that matches no sample has a letter."""
    if not options.known_speaker_references:
        raise InvalidOption(
            "There is no voice to look for. Send a sample in known_speaker_references for each "
            "name, or remember a voice and send no names.",
            "known_speaker_references",
        )
    recording = Recording(file, options, model.capabilities.window_seconds, model.limits)
    speakers = SpeakerLabeller(model, options, recording)
    async with model.lease(options.priority) as lease:
        await speakers.hear_references(lease)
        await speakers.hear_ahead(
            Flow(recording, options, lease, speaker_model_for=speakers.model_for, transcribe=False)
        )
    turns = sorted(speakers.all_turns())
    named = sorted({turn.speaker for turn in turns} & {*options.known_speaker_names})
    return FoundTurns(turns, named, seconds(recording.duration), speakers.warnings)
