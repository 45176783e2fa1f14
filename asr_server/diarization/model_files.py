"""From the `speaker_model` setting to files on disk. What is downloaded has a pinned digest."""

import hashlib
import logging
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from asr_server.diarization.snippets import SpeakerModel
from asr_server.errors import ModelLoadError
from asr_server.models.checkpoints import hub, modelscope
from asr_server.models.checkpoints.derived import derived_folder

CAMPPLUS = "iic/speech_campplus_sv_zh_en_16k-common_advanced"
CAMPPLUS_FILE = "campplus_cn_en_common.pt"
CAMPPLUS_TAG = "v1.0.0"  # the one that its makers' own code uses
CAMPPLUS_SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
RESEMBLYZER_SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
SEGMENTATION = "onnx-community/pyannote-segmentation-3.0"
SEGMENTATION_REVISION = "733a93b6473d019a773298e08cefa686894b1854"
SEGMENTATION_SHA256 = "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25"

log = logging.getLogger(__name__)


def find_speaker_model(name: str | None) -> SpeakerModel:
    """The speaker model, fetched if need be. With no `name`, Resemblyzer may replace CAM++."""
    try:
        return _named(name) if name else _default()
    except ModelLoadError as error:
        raise ModelLoadError(f"Speakers cannot be told apart by voice. {error}") from None


def _default() -> SpeakerModel:
    segmentation = _segmentation()
    try:
        return SpeakerModel("campplus", _campplus(), segmentation)
    except ModelLoadError as first:
        try:
            second = SpeakerModel("resemblyzer", _resemblyzer(), segmentation)
        except ModelLoadError as error:
            raise ModelLoadError(f"{first} The second model cannot stand in: {error}") from None
        warning = (
            "Voices were told apart by Resemblyzer, since the more accurate CAM++ could not be "
            "fetched. The server's operator can choose either with speaker_model."
        )
        log.warning("%s Resemblyzer is used in its place.", first)
        return replace(second, warnings=(warning,))


def _named(name: str) -> SpeakerModel:
    if name == "resemblyzer":
        return SpeakerModel(name, _resemblyzer(), _segmentation())
    if name in ("campplus", CAMPPLUS):
        return SpeakerModel("campplus", _campplus(), _segmentation())
    folder = Path(name).expanduser().absolute()
    for kind, pattern in (("campplus", "campplus*.pt"), ("resemblyzer", "pretrained.pt")):
        for weights in sorted(folder.glob(pattern)):
            own = [*folder.glob("model.onnx"), *folder.glob("onnx/model.onnx")]
            return SpeakerModel(kind, weights, own[0] if own else _segmentation())
    raise ModelLoadError(
        f"speaker_model is {name!r}. It must be campplus, resemblyzer, or a folder that holds "
        f"{CAMPPLUS_FILE} or Resemblyzer's pretrained.pt."
    )


def _segmentation() -> Path:
    for again in (False, True):
        file = hub.one_file(SEGMENTATION, "onnx/model.onnx", SEGMENTATION_REVISION, again)
        if _is_intact(file, SEGMENTATION_SHA256):
            return file
    raise ModelLoadError(f"{file} arrives damaged. Check the network and any proxy.")


def _campplus() -> Path:
    def write(folder: Path) -> None:
        (folder / CAMPPLUS_FILE).write_bytes(_from_modelscope())

    file = derived_folder("speakers", "campplus", CAMPPLUS_SHA256[:12], write) / CAMPPLUS_FILE
    if not _is_intact(file, CAMPPLUS_SHA256):
        raise ModelLoadError(f"{file} is damaged. Delete its folder, and it is fetched again.")
    return file


def _from_modelscope() -> bytes:
    try:
        return modelscope.fetch(CAMPPLUS, CAMPPLUS_FILE, CAMPPLUS_TAG, CAMPPLUS_SHA256)
    except ModelLoadError as cause:
        raise ModelLoadError(
            f"CAM++ ({CAMPPLUS}) cannot be fetched from ModelScope: {cause}. Check the network, or "
            f"set speaker_model to a folder that holds its {CAMPPLUS_FILE}."
        ) from None


def _resemblyzer() -> Path:
    """Resemblyzer's weights. The package is never imported, so it needs no dependencies."""
    try:
        package = metadata.distribution("resemblyzer")
        file = Path(str(package.locate_file("resemblyzer/pretrained.pt")))
        if _is_intact(file, RESEMBLYZER_SHA256):
            return file
    except metadata.PackageNotFoundError:
        pass
    raise ModelLoadError(
        "Resemblyzer is not installed. Run `pip install --no-deps resemblyzer==0.1.4`."
    )


def _is_intact(file: Path, sha256: str) -> bool:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() == sha256
    except OSError:
        return False
