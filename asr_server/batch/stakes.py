"""What is on disk that one recording's new outputs would displace."""

from asr_server.batch.places import Places
from asr_server.batch.record import EMPTY, Entry
from asr_server.batch.replacing import CORRECTED, Change, objection
from asr_server.batch.rows import NAME as ROWS_NAME

SUBTITLES = ("srt", "vtt")


def files_at_stake(places: Places, kinds: list[str]) -> list[Change]:
    """The files that these formats would replace."""
    record, stakes = places.destination.record, []
    for kind in kinds:
        for file in [places.file(kind)] if places.entry else places.likely_files(kind):
            digest = places.digest_of(file)
            writer = record.writer(file, digest)
            is_kept = not (places.are_known or writer or places.wanted.overwrite)
            if digest not in (None, EMPTY) and not is_kept:
                stakes.append(Change("replace", places.path_of(file), writer))
    return stakes


def subtitles_at_stake(places: Places) -> list[Change]:
    """The subtitles that this command wrote beside a recording in which nobody speaks now."""
    record, stakes = places.destination.record, []
    for kind in SUBTITLES:
        for file in places.likely_files(kind):
            if writer := record.writer(file, places.digest_of(file)):
                stakes.append(Change("remove", places.path_of(file), writer))
    return stakes


def row_at_stake(places: Places) -> Change:
    """The recording's row of transcripts.jsonl. It was made from the JSON, which may be gone."""
    subject = f"the row for {places.destination.stem} in {places.path_of(ROWS_NAME)}"
    writer = places.destination.record.last_writer(places.file("json"))
    return Change("replace", subject, writer)


def refusal(stakes: list[Change], places: Places, new: Entry) -> str | None:
    """Why the new text must not be written, if it must not."""
    record, wanted = places.destination.record, places.wanted
    for change in stakes:
        if not (old := change.writer) or wanted.overwrite:
            continue
        if wanted.is_met_by(old):  # so the options tell what an older line leaves out
            cause = objection(record, wanted.described(old), new)
        else:
            cause = CORRECTED if old.is_corrected else objection(record, old, new)
        if cause:
            return (
                f"Nothing was written, because {change.subject} {cause}. Choose another "
                f"--output-dir, or pass --overwrite to {change.verb} it."
            )
    return None
