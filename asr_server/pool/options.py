"""Check a caller's options against what a model can do."""

from dataclasses import replace

from asr_server.errors import InvalidOption
from asr_server.models.base import Capabilities
from asr_server.options import Options
from asr_server.system import build


def checked(options: Options, model: str, able: Capabilities) -> Options:
    """The options as the model will apply them, or an error that names one that it cannot."""
    adding_whisper = build.adding_whisper() if build.is_light() else ""

    def cannot(action: str, other: str, param: str) -> InvalidOption:
        remedy = f"Use a model that can, such as {other}."
        message = f"{model} cannot {action}. {adding_whisper or remedy}"
        return InvalidOption(message, param)

    for language in set(options.languages) - set(able.languages):
        raise InvalidOption(
            f"{model} does not know the language {language!r}. It knows "
            f"{', '.join(able.languages)}. {adding_whisper}".strip(),
            "language",
        )
    if options.task == "translate" and not able.translates:
        raise cannot("translate", "openai/whisper-small or openai/whisper-large-v3", "model")
    if options.timing == "words" and not able.word_times:
        raise cannot("give word times", "openai/whisper-small", "timestamp_granularities")
    if not options.languages and able.default_language:
        return replace(options, languages=(able.default_language,))
    return options
