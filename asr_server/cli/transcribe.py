"""asr-server transcribe"""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import cache, partial

from asr_server.batch.backend import Backend
from asr_server.batch.inputs import Inputs, Item, collect
from asr_server.batch.plan import Choices, Task, plan
from asr_server.batch.progress import clock
from asr_server.batch.record import lock_folder
from asr_server.batch.report import Report
from asr_server.batch.rows import RowsFile
from asr_server.batch.runner import Runner
from asr_server.batch.screening import refusal_of
from asr_server.batch.sent import Sent
from asr_server.batch.watching import Watcher
from asr_server.cli.arguments import formats_in, layout_in, options_in
from asr_server.cli.common import (
    advise_on_engine,
    configure,
    local_backend,
    note,
    print_in_utf8,
    run_until_signal,
)
from asr_server.cli.known_speakers import with_known_speakers
from asr_server.cli.output_file import OutputFile, output_file_in
from asr_server.errors import AsrError, InvalidOption
from asr_server.settings import Settings
from asr_server.text.keys import parse_keys

FORMATS = ("txt", "md", "docx", "srt", "vtt", "json", "tsv", "jsonl")


def run(arguments: Namespace) -> int:
    file = output_file_in(arguments, FORMATS)
    settings, choices = configure(arguments), _choices(arguments)
    print_in_utf8()
    if arguments.watch:
        return _watch(arguments, settings, choices, file)
    inputs = collect(arguments.inputs, arguments.manifest, arguments.exclude)
    if file:
        file.require_room(len(inputs.items))
    return _run_once(arguments, settings, choices, inputs, file)


def _watch(
    arguments: Namespace, settings: Settings, choices: Choices, file: OutputFile | None
) -> int:
    """Until it is interrupted. A model is loaded only while there is work."""
    if (
        file
        or arguments.dry_run
        or arguments.manifest
        or not all(map(os.path.isdir, arguments.inputs))
    ):
        raise InvalidOption("--watch takes folders, and no manifest, --dry-run or file to write.")
    if not (choices.to_files or arguments.keep):
        raise InvalidOption("--watch needs --output-dir, --beside, or --server with --keep.")
    if not choices.to_files and choices.formats not in (("txt",), ("jsonl",)):
        raise InvalidOption("With --watch, that format needs --output-dir or --beside.")
    look = partial(collect, arguments.inputs, [], arguments.exclude, may_be_empty=True)
    backend = _backend(arguments, settings, choices, fetch=False)
    backend.check(choices.options)  # a fault shows at once
    if choices.to_files:
        lock_folder(choices.output_dir or look().root)
    watcher = Watcher(look, note)
    note(f"Watching {', '.join(arguments.inputs)}. Ctrl-C ends it.")
    for inputs in watcher.batches(with_finished=choices.to_files):
        try:
            status = _run_once(arguments, settings, choices, inputs, None, watcher.note_failures)
        except AsrError as error:
            note(f"Warning: {error} It is tried again in a minute.")
            watcher.try_again(inputs.items)
        else:
            if status > 1:  # a signal
                return status
    return 0


def _run_once(
    arguments: Namespace,
    settings: Settings,
    choices: Choices,
    inputs: Inputs,
    file: OutputFile | None,
    on_failures: Callable[[list[Item]], None] = lambda items: None,
) -> int:
    single = [item.path for item in inputs.items] == arguments.inputs[:1]
    _check_destination(choices, inputs)
    screen = cache(lambda item: None if arguments.server else refusal_of(item, choices.options))
    may_fetch = not arguments.dry_run and not all(map(screen, inputs.items))
    backend = _backend(arguments, settings, choices, may_fetch)
    if choices.to_files and not (arguments.dry_run or arguments.watch):
        lock_folder(choices.output_dir or inputs.root)
    rows = None
    if choices.output_dir and "jsonl" in choices.formats:
        rows = RowsFile(choices.output_dir, choices.overwrite)
    texts, changes = (rows.texts(), rows.changes) if rows else ({}, [])
    tasks = plan(inputs, choices, backend, texts)
    if may_fetch and any(t.action == "transcribe" for t in tasks) and backend.fetch():
        tasks = plan(inputs, choices, backend, texts)
    labelled = not (single or file) and choices.formats == ("txt",)
    report = Report(choices, tasks, rows, inputs.root, labelled, file.write if file else None)
    for line in dict.fromkeys(inputs.notes):
        note(line)
    if arguments.dry_run:
        for change in changes:
            note(change.planned)
        return _describe(tasks, inputs)
    if arguments.keep and not arguments.watch and any(task.action == "skip" for task in tasks):
        note("Files that are already done are not sent. To send them, choose a new --output-dir.")
    runner = Runner(tasks, backend, report, screen)
    if runner.to_transcribe and not arguments.server:
        advise_on_engine(settings)
    try:
        status = run_until_signal(_work(runner))
        if not status:
            report.write_jsonl()
            for change in changes:
                note(change.done)
    finally:
        on_failures([task.item for task in tasks if task.failure])
        failures = [(task.described, task.failure) for task in tasks if task.failure]
        failures += [(item.label, cause) for item, cause in inputs.failures]
        if choices.to_files or not single:
            _summarise(runner, report, tasks, inputs, failures)
    return status or int(bool(failures))


async def _work(runner: Runner) -> int:
    await runner.run()
    return 0


def _choices(arguments: Namespace) -> Choices:
    if not arguments.inputs and not arguments.manifest:
        raise InvalidOption("Name a file, a folder or a manifest, or - for standard input.")
    formats = formats_in(arguments, FORMATS, "txt")
    if arguments.concurrency < 1:
        raise InvalidOption("--concurrency must be at least 1.")
    if arguments.keep and not arguments.server:
        raise InvalidOption("--keep needs --server.")
    options = options_in(arguments)
    if arguments.known_speakers and options.known_speaker_names:
        raise InvalidOption("Give either --known-speakers or --known-speaker-names, not both.")
    if arguments.known_speakers:
        options = with_known_speakers(options, arguments.known_speakers)
    options.resolved()  # a fault is reported before any download
    return Choices(
        options,
        layout_in(arguments),
        formats,
        arguments.output_dir,
        arguments.beside,
        arguments.overwrite,
        arguments.skip_subtitled,
        arguments.dry_run,
    )


def _check_destination(choices: Choices, inputs: Inputs) -> None:
    if choices.beside and any(item.spool for item in inputs.items):
        raise InvalidOption("There is nothing beside standard input. Use --output-dir.")
    if choices.skip_subtitled and not choices.to_files:
        raise InvalidOption("--skip-subtitled needs --beside or --output-dir.")
    printable = len(choices.formats) == 1 and (
        len(inputs.items) <= 1 or choices.formats[0] in ("txt", "jsonl")
    )
    if not choices.to_files and not printable:
        raise InvalidOption(
            "That is more than standard output can keep apart. Add --output-dir or --beside."
        )


def _backend(arguments: Namespace, settings: Settings, choices: Choices, fetch: bool) -> Backend:
    if arguments.server:
        from asr_server.batch.remote import Remote

        needs_marks = arguments.watch and not (choices.to_files or choices.overwrite)
        return Remote(
            arguments.server,
            settings.model,
            _key(),
            arguments.translate,
            arguments.concurrency,
            arguments.keep,
            Sent(settings.data_folder) if needs_marks else None,
        )
    return local_backend(arguments, settings, arguments.translate, fetch)


def _key() -> str | None:
    """The key for --server. Those in the settings open this machine's own server, and stay here."""
    given = os.environ.get("ASR_API_KEY", "").strip()
    if not given:
        return None
    keys, invalid = parse_keys([given])
    if invalid:
        raise InvalidOption("ASR_API_KEY is not valid. Give one key, in ASCII with no spaces.")
    return next(iter(keys))


def _describe(tasks: list[Task], inputs: Inputs) -> int:
    actions: Counter[str] = Counter()
    for task in tasks:
        actions[action := task.action] += 1
        obstacle = task.failure or (task.outputs and task.outputs.obstacle)
        columns = [action, task.item.label]
        if task.outputs and not task.failure:
            columns += task.outputs.targets()
            columns += (change.planned for change in task.outputs.planned_changes())
        print("\t".join(filter(None, [*columns, obstacle or ""])))
    counts = [f"{action} {count}" for action, count in actions.items()]
    note(f"A real run would {', '.join(counts) or 'do nothing'}.{_passed_over(inputs)}")
    return 0


def _summarise(
    runner: Runner,
    report: Report,
    tasks: list[Task],
    inputs: Inputs,
    failures: list[tuple[str, str]],
) -> None:
    done, progress = runner.done, runner.progress
    pace = f" ({clock(progress.audio_seconds)} of audio, {progress.speed:.1f} times real time)"
    counts = [f"{done['transcribe']} transcribed{pace if done['transcribe'] else ''}"]
    rare = {
        "remake": "remade from saved JSON",
        "name": "with their speakers named anew",
        "subtitled": "with subtitles already",
        "growing": "still growing",
        "deleted": "deleted from the library (--overwrite sends them again)",
    }
    counts += [f"{done[action]} {words}" for action, words in rare.items() if done[action]]
    counts += [f"{done['skip']} already done", f"{len(failures)} failed"]
    note(f"{', '.join(counts)}.{_passed_over(inputs)}")
    if left := len(tasks) + len(inputs.failures) - done.total() - len(failures):
        note(f"Stopped with {left} left. Run the same command again to go on.")
    for label, cause in failures:
        note(f"  {label}: {cause}")
    referenced = sum(bool(task.item.reference) for task in tasks)
    for metric, total in report.totals.items():
        line = f"{metric} {total.percent:.2f}%\ttotal: {total.errors} errors in {total.length}"
        print(line, file=sys.stdout if report.scores_are_results else sys.stderr)
    if report.scored < referenced:
        note(f"Only {report.scored} of {referenced} files with a reference could be scored.")


def _passed_over(inputs: Inputs) -> str:
    counts = [f"{count} {reason}" for reason, count in inputs.skipped.items() if count]
    return f" Passed over: {', '.join(counts)}." if counts else ""
