"""Find a saved result that lacks only the last replacements or new names, and can be reused."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from asr_server.batch.inputs import Item
from asr_server.batch.names import Destination
from asr_server.batch.recipe import Identity, recipe
from asr_server.batch.record import Entry
from asr_server.batch.wanted import Wanted
from asr_server.messages import LEFT_OUT
from asr_server.options import Options, Pairs
from asr_server.transcript import Transcript
from asr_server.transcripts.editing.replacements import with_replacements
from asr_server.transcripts.formats import stored


@dataclass(frozen=True)
class Basis:
    """An earlier result with an intact JSON, and what turns it into the wanted one."""

    entry: Entry
    json: Path
    added: Pairs
    recipe: str  # the digest to record for the new result
    needs_names: bool = False  # its speakers are to be named by other voice samples

    def transcript(self) -> Transcript:
        return with_replacements(stored.read(self.json.read_bytes()), self.added)


def find_basis(item: Item, to: Destination, wanted: Wanted) -> Basis | None:
    if not to.earlier:
        return None
    for entry in reversed(to.record.results_of(to.earlier.source)):
        json = entry.outputs.get("json")
        lacked = json and (_lacked_replacements(wanted, entry) or _lacked_names(wanted, entry))
        if json and lacked and to.record.is_intact(json) and to.is_unchanged(item, entry):
            return Basis(entry, Path(to.record.path_of(json.file)), *lacked)
    return None


def _lacked_names(wanted: Wanted, entry: Entry) -> tuple[Pairs, str, bool] | None:
    digests = {entry.recipe, entry.default_recipe, entry.unnamed_recipe}
    if not (wanted.unnamed and wanted.unnamed.accepted & digests) or wanted.is_met_by(entry):
        return None
    is_whole = not any(LEFT_OUT in warning for warning in entry.warnings)
    digest = wanted.recipe.default_digest or wanted.recipe.digest
    return ((), digest, True) if is_whole and wanted.options.known_speaker_references else None


def _lacked_replacements(wanted: Wanted, entry: Entry) -> tuple[Pairs, str, bool] | None:
    if wanted.model.has_preset:  # a new replacement may override the preset's
        return None
    lacked = _lacked(wanted.model, wanted.options, entry.recipe, entry.default_recipe)
    return (*lacked, False) if lacked else None


@cache  # an archive's results share a few recipes
def _lacked(
    model: Identity, options: Options, digest: str, default_digest: str | None
) -> tuple[Pairs, str] | None:
    """The replacements that a result with these digests lacks, and its digest once it has them.

    Replacements are applied in order, so only those at the end of the list can be added.
    """
    pairs, full = options.replacements, recipe(model, options)
    for count in reversed(range(len(pairs))):
        shorter = recipe(model, replace(options, replacements=pairs[:count]))
        if shorter.accepted & {digest, default_digest}:
            # Another default model may have made the result, and this one must not claim it.
            is_own = digest == shorter.digest
            return pairs[count:], full.digest if is_own else full.default_digest or full.digest
    return None
