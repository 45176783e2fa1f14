"""Settings: flags over ASR_* variables over a TOML file over defaults."""

import difflib
import math
import os
import re
import tomllib
from functools import cache
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from asr_server.catalogue import GRANITE
from asr_server.errors import InvalidSettings
from asr_server.options import Preset, Quality
from asr_server.system import build, gpu
from asr_server.text import keys
from asr_server.text.files import UNICODE_OR_WESTERN, read_text_file
from asr_server.transcript import AudioLimits

AUTO = "auto"
CPU_MODEL = "openai/whisper-small"
TURBO_MODEL = "openai/whisper-large-v3-turbo"
# By the free GB that each needs: about 2 for CUDA and activations, then the weights and a cache.
GPU_MODELS = {5.0: TURBO_MODEL, 3.0: CPU_MODEL, 0.0: "openai/whisper-base"}
# Turbo cannot translate. This one can, and its weights are smaller, so it fits where turbo does.
TRANSLATOR = "openai/whisper-medium"
GB_FOR_BOTH = 16  # turbo's cache takes up to half, and the translator needs 5 of the rest

# A default that followed the free memory would change once our own model had taken some.
_cards = cache(lambda: gpu.survey().cards)


def _listed(value: Any) -> Any:
    return (
        [name.strip() for name in value.split(",") if name.strip()]
        if isinstance(value, str)
        else value
    )


def _origins(given: list[str]) -> list[str]:
    origins = [re.sub(r"(?<=[^:/])/+$", "", origin.lower()) for origin in given]
    for origin in origins:
        if not re.fullmatch(r"\*|null|file://|[\w+.-]+://[^/\s]+", origin):
            raise ValueError(f"{origin!r} should look like https://example.com, or be *")
    return origins


def _hosts(given: list[str]) -> list[str]:
    hosts = [host.lower().rstrip(".") for host in given]
    for host in hosts:
        if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", host):
            raise ValueError(f"{host!r} should look like asr.example.com or *.example.com, or be *")
    return hosts


def _webhook_hosts(given: list[str]) -> list[str]:
    for host in given:
        if not re.fullmatch(r"((\*\.)?[\w.-]+|\[[\dA-Fa-f:]+\])(:\d+)?", host):
            raise ValueError(f"{host!r} should look like example.com, *.example.com or app:8080")
    return [host.lower() for host in given]


def _webhook_secrets(entries: list[SecretStr]) -> list[SecretStr]:
    names, invalid = keys.parse_keys(entry.get_secret_value() for entry in entries)
    bodies = [secret.removeprefix("whsec_").rstrip("=") for secret in names]
    if invalid or not all(
        re.fullmatch(r"[A-Za-z\d+/]{32,}", b) and len(b) % 4 != 1 for b in bodies
    ):
        raise ValueError(
            "write SECRET or NAME: SECRET, where a secret is whsec_ and then what "
            "`openssl rand -base64 32` prints"
        )
    if len(set(bodies)) < len(entries):
        raise ValueError("one secret is there twice, and each name needs its own")
    return entries


def _postgresql(url: SecretStr) -> SecretStr:
    if not re.match(r"postgres(ql)?(\+\w+)?://", url.get_secret_value()):
        raise ValueError("it should look like postgresql://USER:PASSWORD@HOST/DATABASE")
    return url


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "asr-server")


def _networks(given: list[str]) -> list[str]:
    return [entry if entry == "*" else str(ip_network(entry, strict=False)) for entry in given]


Names = Annotated[list[str], NoDecode, BeforeValidator(_listed)]  # in a variable: "a, b"
Secrets = Annotated[list[SecretStr], NoDecode, BeforeValidator(_listed)]


def _gpu_list(value: Any) -> Any:
    return [value] if isinstance(value, int) else _listed(value)


Gpus = Annotated[list[NonNegativeInt | Literal["all"]], BeforeValidator(_gpu_list)]


class Settings(BaseSettings):
    """All settings. docs/settings.md describes each."""

    model_config = SettingsConfigDict(
        env_prefix="ASR_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    model: Annotated[str | None, AfterValidator(lambda name: None if name == AUTO else name)] = None
    revision: str | None = None
    models: Names = []
    speaker_model: str | None = None
    presets: dict[str, Preset] = {}
    engine: Literal["auto", "vllm", "transformers"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    threads: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1, le=1024)
    quality: Quality = "balanced"
    short_context: bool | None = None
    int8_encoder: bool | None = None
    check_coverage: bool = True
    gpus: Annotated[Gpus, NoDecode] = []
    model_gpus: dict[str, Gpus] = {}
    gpu_cache_gb: float | None = Field(None, gt=0)
    idle_unload_seconds: float = Field(0, ge=0)
    max_loaded_models: int | None = Field(None, ge=1)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    wyoming_host: str | None = None
    wyoming_port: int | None = Field(None, ge=0, le=65535)
    api_keys: Secrets = []
    api_keys_file: Path | None = None
    keyless_asr_networks: Annotated[Names, AfterValidator(_networks)] = []
    cors_origins: Annotated[Names, AfterValidator(_origins)] = []
    allowed_hosts: Annotated[Names, AfterValidator(_hosts)] = []
    trusted_proxies: Annotated[Names, AfterValidator(_networks)] = []
    max_connections: int | None = Field(None, ge=1)
    max_requests: int = Field(256, ge=1)
    max_low_priority_requests: int | None = Field(None, ge=1)
    max_live_connections: int = Field(64, ge=0)
    max_upload_mb: float = Field(2048, gt=0)
    max_audio_seconds: float = Field(AudioLimits.seconds, gt=0)
    max_channels: int = Field(AudioLimits.channels, ge=1)
    max_sample_rate: int = Field(AudioLimits.sample_rate, ge=1)
    max_reading_cost: float = Field(AudioLimits.reading_cost, gt=0)
    max_field_kb: int = Field(256, ge=1)
    max_reference_mb: float = Field(16, gt=0)
    max_text_chars: int = Field(2000, ge=32)
    max_list_items: int = Field(5000, ge=8)
    max_header_kb: int = Field(64, ge=1)
    header_seconds: float = Field(30, gt=0)
    dead_peer_seconds: float = Field(60, ge=1, le=30_000)
    live_idle_seconds: float = Field(900, gt=0)
    upload_stall_seconds: float = Field(30, gt=0)
    stall_seconds: float = Field(60, ge=2)
    shutdown_seconds: float = Field(30, ge=0)
    data_dir: Path = Field(default_factory=_default_data_dir)
    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    job_retention_hours: float | None = Field(None, gt=0, le=1e6)
    max_queued_jobs: int = Field(10_000, ge=0)
    min_free_disk_mb: float = Field(256, ge=0)
    webhook_hosts: Annotated[Names, AfterValidator(_webhook_hosts)] = []
    webhook_secret: Annotated[Secrets, AfterValidator(_webhook_secrets)] = []
    log_format: Literal["text", "json"] = "text"
    verbose: bool = False

    @property
    def data_folder(self) -> Path:
        return Path(os.path.expanduser(self.data_dir))  # Path's own raises for a user with no home

    @property
    def audio_limits(self) -> AudioLimits:
        return AudioLimits(
            self.max_audio_seconds, self.max_channels, self.max_sample_rate, self.max_reading_cost
        )

    @property
    def wants_int8(self) -> bool | None:
        """None leaves it to the model. A number format that the operator chose is kept."""
        unasked = None if self.dtype == "auto" else False
        return unasked if self.int8_encoder is None else self.int8_encoder

    @property
    def uses_gpu(self) -> bool:
        """Whether models are to run on a GPU. It imports no torch."""
        if self.device != "auto" or self.gpus or self.model_gpus:
            return self.device != "cpu"
        return build.can_use_gpu(self.engine) and bool(_cards()) and not _cards()[0].problems()

    @property
    def is_auto(self) -> bool:
        """Whether the default is `auto`. A revision is one checkpoint's, so it rules that out."""
        return not (self.model or self.revision)

    @property
    def default_model(self) -> str:
        """With `auto`, the model that a server starts with: Whisper, where the build has it."""
        if self.model or build.is_light():
            return self.model or GRANITE
        on_gpu = self.device != "cpu" and build.can_use_gpu(self.engine)
        cards = (self._cards_numbered(self.gpus) or _cards()[:1]) if on_gpu else ()
        if not cards or (self.engine == "transformers" and cards[0].problems()):
            return CPU_MODEL
        free = min(math.inf if card.free_gb is None else card.free_gb for card in cards)
        return next(model for needed, model in GPU_MODELS.items() if free >= needed)

    @property
    def translator(self) -> str | None:
        """The model that translates for a default that we chose, where that default cannot."""
        return TRANSLATOR if not self.model and self.default_model == TURBO_MODEL else None

    @property
    def translator_fits_beside_default(self) -> bool:
        """Whether the GPU is certain to hold both the default model and its translator."""
        # Only vLLM sets its cache aside, and batch_size can grow it.
        uses_vllm = self.engine != "transformers" and build.installed_vllm()
        if not uses_vllm or self.batch_size or len(self.named_models()) > 1:
            return False
        cards = self.cards_for(self.default_model) or _cards()[:1]
        return all((card.free_gb or 0) >= GB_FOR_BOTH for card in cards)

    def cards_for(self, *names: str) -> list[gpu.Card]:
        """The cards that each get a replica of a model. With none, CUDA takes its first."""
        own = (self.model_gpus[name] for name in names if name in self.model_gpus)
        return self._cards_numbered(next(own, self.gpus))

    def _cards_numbered(self, wanted: list[int | Literal["all"]]) -> list[gpu.Card]:
        if not wanted:
            return []
        if self.device == "cpu":
            raise InvalidSettings("gpus or model_gpus is set, and device is cpu. Remove one.")
        visible = {card.index: card for card in _cards()}
        if not visible or set(wanted) - {"all", *visible}:
            raise InvalidSettings(
                f"gpus or model_gpus asks for {', '.join(map(str, wanted))}, and the visible GPUs "
                f"are: {', '.join(map(str, visible)) or 'none'}. `asr-server doctor` shows them."
            )
        if "all" in wanted:
            return [card for card in visible.values() if not card.problems()] or [*visible.values()]
        return [card for index, card in visible.items() if index in wanted]

    def named_models(self) -> dict[str, str | None]:
        """Every model to serve, the default first, with any revision that is set apart."""
        others = [*self.models, *(preset.model for preset in self.presets.values())]
        return {self.default_model: self.revision} | {
            name: None for name in others if name and name not in (AUTO, self.default_model)
        }

    def listed_keys(self) -> dict[str, str]:
        """The name of each key in `api_keys`."""
        names, invalid = keys.parse_keys(key.get_secret_value() for key in self.api_keys)
        if invalid:
            raise InvalidSettings(f"Entry {invalid[0]} of api_keys is not valid. {keys.FORM}")
        return names

    def filed_keys(self) -> tuple[dict[str, str], list[int]]:
        """The name of each key that `api_keys_file` holds now, and its lines that are not valid."""
        text = _text_of(self.api_keys_file, "api_keys_file") if self.api_keys_file else ""
        return keys.parse_keys(text.splitlines(), comments=True)

    def accepted_keys(self) -> list[str]:
        """All valid keys, or none if none is needed. A keys file with no key is an error."""
        file, (filed, invalid) = self.api_keys_file, self.filed_keys()
        if invalid:
            raise InvalidSettings(f"Line {invalid[0]} of {file} is not valid. {keys.FORM}")
        if file and not filed:
            raise InvalidSettings(f"{file} holds no API key. Put one on each line.")
        return [*self.listed_keys(), *filed]


def load_settings(flags: dict[str, Any], file: Path | None = None) -> Settings:
    from_file = _read_file(file) if file else {}
    try:
        from_variables = EnvSettingsSource(Settings)()
        if key := os.environ.get("ASR_API_KEY"):  # so easy a slip must not leave the server open
            from_variables["api_keys"] = f"{from_variables.get('api_keys', '')},{key}"
        settings = Settings(**from_file | from_variables | flags)
    except SettingsError as error:
        raise InvalidSettings(f"An ASR_* variable must hold JSON: {error}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if name in flags:
            source = "--" + name.replace("_", "-")
        elif name in from_variables:
            source = "ASR_" + name.upper()
        else:
            source = f"{'.'.join(map(str, problem['loc']))} in {file}"
        raise InvalidSettings(f"{source} is not valid: {problem['msg']}.") from None
    if settings.webhook_hosts and not settings.webhook_secret:
        raise InvalidSettings(
            "webhook_hosts is set, and webhook_secret is not. Set it to whsec_ and then what "
            "`openssl rand -base64 32` prints."
        )
    return settings


def _text_of(file: Path, role: str) -> str:
    try:
        return read_text_file(file.expanduser(), UNICODE_OR_WESTERN).text
    except OSError as error:
        raise InvalidSettings(f"Cannot read the {role} {file}: {error.strerror}.") from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(_text_of(file, "settings file"))
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{file} is not valid TOML: {error}.") from None
    for name in values.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "docs/settings.md lists them all."
        raise InvalidSettings(f"{file} has an unknown setting, {name!r}. {advice}")
    return values
