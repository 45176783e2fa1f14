"""asr-server render"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from asr_server.cli.arguments import options_in, pairs
from asr_server.cli.common import note
from asr_server.cli.results import Results
from asr_server.errors import InvalidOption
from asr_server.transcripts.editing.corrections import renamed
from asr_server.transcripts.editing.replacements import with_replacements
from asr_server.transcripts.formats import edited


def run(arguments: Namespace) -> int:
    """Write stored results in other formats. A bad file fails alone."""
    files, names = dict(_files(arguments.inputs)), pairs(arguments.rename, "--rename")
    results, status = Results(arguments, "txt", len(files)), 0
    unused, replacements = set(names), options_in(arguments).replacements
    for file, stem in files.items():
        try:
            transcript = with_replacements(edited.read(file), replacements)
            # Among several recordings, not every one need have every speaker.
            own = {segment.speaker for segment in transcript.segments}
            wanted = {old: new for old, new in names.items() if old in own or len(files) == 1}
            unused -= wanted.keys()
            results.put(renamed(transcript, wanted), stem, str(file), results.origin_of(file))
        except InvalidOption as error:
            note(f"Failed: {error}")
            status = 1
    for name in unused:
        note(f"Warning: no result that was read has a speaker {name!r}.")
    return status


def _files(inputs: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each result, and the name of its outputs without the extension."""
    for path in inputs:
        if not path.is_dir():
            yield path, path.stem
        elif files := sorted(path.rglob("[!.]*.json")):
            yield from ((file, str(file.relative_to(path).with_suffix(""))) for file in files)
        else:
            raise InvalidOption(f"{path} holds no json results. Transcribe with --format json.")
