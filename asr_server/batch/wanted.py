"""What a run asks for one recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from asr_server.batch.recipe import Identity, Recipe, recipe, without_samples
from asr_server.batch.record import Entry
from asr_server.batch.tags import tag_of
from asr_server.messages import LEFT_OUT
from asr_server.options import Options
from asr_server.text.languages import language_code
from asr_server.transcripts.formats.layout import Layout


@dataclass(frozen=True)
class Wanted:
    """The options and outputs that are asked for. Shared by recordings that have the same."""

    given: Options
    options: Options  # the same, resolved
    layout: Layout
    model: Identity
    recipe: Recipe
    formats: tuple[str, ...]
    overwrite: bool
    beside: bool
    skip_subtitled: bool
    rows: Mapping[str, str]  # the text of each row that the run may replace, by its stem

    @cached_property
    def unnamed(self) -> Recipe | None:
        """The recipe with no voice samples, where speakers go by voice."""
        return recipe(self.model, without_samples(self.options)) if self.options.by_voice else None

    @property
    def spoken(self) -> str | None:
        """The language of the speech, where the options settle it."""
        return self.options.languages[0] if len(self.options.languages) == 1 else None

    @property
    def language(self) -> str | None:
        """The language of the text, where the options settle it."""
        return "en" if self.options.task == "translate" else self.spoken

    def tag(self, heard: str | None) -> str:
        """The tag in the names of files beside the recording, with any region that was given."""
        if self.options.task == "translate":
            return "en"
        code = self.spoken or heard
        if not code:
            return "und"
        given = (self.given.language, *self.given.languages)
        return tag_of(next((each for each in given if language_code(each) == code), code))

    def is_met_by(self, entry: Entry) -> bool:
        """Whether the result was made with this model and these options, and is whole."""
        if self.model.fills_gaps and any(LEFT_OUT in warning for warning in entry.warnings):
            return False
        return bool(self.recipe.accepted & {entry.recipe, entry.default_recipe})

    def described(self, entry: Entry) -> Entry:
        """The entry with what these options say about its text."""
        unnamed = self.unnamed and (self.unnamed.default_digest or self.unnamed.digest)
        return entry.but(
            task=self.options.task, traditional=self.options.traditional, unnamed_recipe=unnamed
        )
