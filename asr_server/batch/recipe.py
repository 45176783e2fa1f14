"""A recipe is a digest of the model and the options that made a result.

A recording is not transcribed again while its recipe is the same. Only what the user chose goes
into it, so a release that adds an option or changes a default redoes nothing.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from asr_server.batch import older
from asr_server.options import Options, Quality

_ANY_DEFAULT_MODEL = "default"
_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
)


@dataclass(frozen=True)
class Identity:
    """The model, and whatever else apart from the options decides the text."""

    revision: str
    earlier_revision: str | None = None
    automatic: bool = False  # nobody named the model
    extras: tuple[str, ...] = ()  # a preset's digest, and settings that change the text
    quality: Quality = "balanced"  # where the run's own flags choose none
    speaker_model: str | None = None  # where one is named
    fills_gaps: bool = False  # it can transcribe what the light build leaves out

    @property
    def has_preset(self) -> bool:
        return any("=" not in extra for extra in self.extras)  # a setting is name=value


@dataclass(frozen=True)
class Recipe:
    digest: str
    default_digest: str | None  # where nobody named the model: the digest for any default model
    accepted: frozenset[str]  # a recorded result with any of these is up to date


def recipe(model: Identity, options: Options) -> Recipe:
    given, defaults = _described(options), _described(Options())
    extras = list(model.extras)
    if options.by_voice and model.speaker_model:
        extras.append(model.speaker_model)

    def digest(revision: str, defaults: dict[str, Any] = defaults) -> str:
        described = [" ".join([revision, *extras]), _changed(given, defaults)]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:32]

    revisions = [model.revision, *older.revisions(model.earlier_revision, model.automatic)]
    if model.automatic:
        revisions.append(_ANY_DEFAULT_MODEL)
    all_defaults = (defaults, defaults | older.FIRST_DEFAULTS)
    return Recipe(
        digest(model.revision),
        digest(_ANY_DEFAULT_MODEL) if model.automatic else None,
        frozenset(digest(r, d) for r in revisions for d in all_defaults),
    )


def without_samples(options: Options) -> Options:
    if not options.known_speaker_references:
        return options
    return replace(options, known_speaker_names=(), known_speaker_references=())


def _described(options: Options) -> dict[str, Any]:
    """Whatever decides the words, of resolved options. These keys are stored: never rename one."""
    detection = options.detection
    return {
        "task": options.task,
        "languages": options.languages,
        "traditional": options.traditional,
        "prompt": options.prompt,
        "keywords": options.keywords,
        "replacements": options.replacements,
        "itn": options.itn,
        "verbatim": options.verbatim,
        "sampling": {name: getattr(options, name) for name in _SAMPLING},
        "detection": {
            "enabled": detection.enabled,
            "threshold": detection.threshold,
            "padding_ms": detection.prefix_padding_ms,
            "silence_ms": detection.silence_duration_ms,
        },
        "track": options.audio_track,
        "quality": options.quality or "balanced",
        "speakers": older.speakers_key(options),
        "by_voice": options.by_voice,
        "fewest_speakers": options.fewest_speakers,
        "most_speakers": options.most_speakers,
        "references": [hashlib.sha256(s).hexdigest() for s in options.known_speaker_references],
    }


def _changed(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _changed(value, defaults[name]) if isinstance(value, dict) else value
        for name, value in given.items()
        if value != defaults.get(name, value)
    }
