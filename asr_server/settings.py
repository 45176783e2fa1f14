"""Settings: flags over ASR_* variables over a TOML file over defaults."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from asr_server.errors import InvalidSettings
from asr_server.machine import has_nvidia_gpu
from asr_server.request import Preset
from asr_server.text import decode_text_file

GPU_MODEL = "openai/whisper-large-v3-turbo"
CPU_MODEL = "openai/whisper-small"


def _listed(value: Any) -> Any:
    return (
        [name.strip() for name in value.split(",") if name.strip()]
        if isinstance(value, str)
        else value
    )


Names = Annotated[list[str], NoDecode, BeforeValidator(_listed)]  # in a variable: "a, b"


class Settings(BaseSettings):
    """docs/settings.md describes each of these."""

    model_config = SettingsConfigDict(
        env_prefix="ASR_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    model: str | None = None
    revision: str | None = None
    models: Names = []
    presets: dict[str, Preset] = {}
    engine: Literal["auto", "vllm", "transformers"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    threads: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1, le=1024)
    short_context: bool | None = None
    gpu_cache_gb: float = Field(4, gt=0)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    verbose: bool = False

    @property
    def default_model(self) -> str:
        return self.model or (GPU_MODEL if self.device != "cpu" and has_nvidia_gpu() else CPU_MODEL)


def load_settings(flags: dict[str, Any], file: Path | None = None) -> Settings:
    from_file = _read_file(file) if file else {}
    try:
        from_variables = EnvSettingsSource(Settings)()
        return Settings(**from_file | from_variables | flags)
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


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(decode_text_file(file.read_bytes()))
    except OSError as error:
        raise InvalidSettings(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{file} is not valid TOML: {error}.") from None
    for name in values.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "docs/settings.md lists them all."
        raise InvalidSettings(f"{file} has an unknown setting, {name!r}. {advice}")
    return values
