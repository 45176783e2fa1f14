"""Tell whether a file is audio at all, before a model is fetched or loaded for it."""

import os
from contextlib import closing
from functools import partial

from asr_server.batch.inputs import Item
from asr_server.errors import AsrError, UnreadableAudio
from asr_server.options import Options


def refusal_of(item: Item, options: Options) -> Exception | None:
    """The error that transcribing would give at the start of the file, if any."""
    from asr_server.audio.decode import FileReader
    from asr_server.audio.recording import Recording

    try:
        if not item.spool and not os.path.isfile(item.path):  # opening a pipe would wait
            return UnreadableAudio(f"{item.label} is not a file.")
        in_place = partial(Recording, opener=FileReader)  # a few seconds are not worth a process
        with item.open() as file, closing(in_place(file, options.resolved(), 30)) as recording:
            recording.read()
    except (UnreadableAudio, OSError) as error:
        return error
    except AsrError:  # the model's own limits and options decide those
        pass
    return None
