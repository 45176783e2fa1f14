"""The Hugging Face Hub and its cache. The client is slow to import, so it is imported late."""

import errno
import glob
import json
import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from asr_server import catalogue
from asr_server.errors import ModelLoadError
from asr_server.models import registry
from asr_server.models.checkpoints import layout
from asr_server.models.checkpoints.checkpoint import Checkpoint, read_json
from asr_server.system.progress import LoggedProgress

_SMALL_FILE = re.compile(r"(?!checkpoint-\d+/)([^/]+/)?([^/]+\.(json|yaml|tiktoken)|merges\.txt)")
_STORED_MARK = "asr-server-files-v1.json"  # an earlier release's list of the files that it fetched


def cached(name: str, revision: str | None) -> Path | None:
    """A complete earlier download, by this program or another. The network is not asked."""
    from huggingface_hub import errors, get_cached_repo_tree, try_to_load_from_cache

    if not (folder := _folder_with_weights(name, revision)):
        return None
    with suppress(OSError, ValueError):
        marked = json.loads((folder / _STORED_MARK).read_bytes())
        if all((folder / file).exists() for file in marked):
            return folder
    with suppress(errors.CachedRepoTreeNotFoundError):
        listed = (file.path for file in get_cached_repo_tree(name, revision=folder.name))
        if all((folder / file).exists() for file in filter(_SMALL_FILE.fullmatch, listed)):
            return folder
    # Other programs fetch only what they read. This file holds Whisper's language and suppressed
    # tokens, and the cache also remembers where the Hub has none.
    settled = try_to_load_from_cache(name, "generation_config.json", revision=revision) is not None
    has_tokenizer = layout.has_tokenizer([path.name for path in folder.rglob("*")])
    return folder if has_tokenizer and (settled or not (folder / "config.json").exists()) else None


def fetch(name: str, revision: str | None, update: bool) -> Path:
    """Download what the model reads, and return its folder."""
    try:
        with _explained(name, revision):
            return _download(name, revision)
    except ModelLoadError:
        if not update and (folder := _folder_with_weights(name, revision)):
            return folder  # loading checks that this is enough
        raise


def tokenizer_of(name: str) -> Path:
    """The folder of a model's tokenizer, without its weights."""
    from huggingface_hub import hf_hub_download

    with _explained(name, None):
        file = _cached_file(name, "tokenizer.json", None) or hf_hub_download(name, "tokenizer.json")
    return Path(file).parent


def one_file(name: str, file: str, commit: str, again: bool = False) -> Path:
    """One file of a model. It is fetched if it is not on disk, or is wanted `again`."""
    from huggingface_hub import hf_hub_download

    with _explained(name, commit):
        found = None if again else _cached_file(name, file, commit)
        return found or Path(hf_hub_download(name, file, revision=commit, force_download=again))


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download, model_info

    patience = constants.HF_HUB_DOWNLOAD_TIMEOUT
    info = model_info(name, revision=revision, timeout=patience, files_metadata=True)
    sizes = {sibling.rfilename: sibling.size or 0 for sibling in info.siblings or []}
    layout.refuse_other_formats(name, sizes)
    small = list(filter(_SMALL_FILE.fullmatch, sizes))
    if not small:
        raise ModelLoadError(f"{name} holds no model files. Check the name.")
    # File by file, since snapshot_download's threads would outlast a Ctrl-C.
    paths = [Path(hf_hub_download(name, file, revision=info.sha)) for file in small]
    folder = paths[0].parents[small[0].count("/")]
    registry.require_runnable(Checkpoint(name, folder))
    if layout.is_adapter(sizes):
        large = [file for file in layout.ADAPTER_WEIGHTS if file in sizes][:1]
    else:
        layout.refuse_quantised(name, read_json(folder / "config.json"))
        large = layout.weights_among(sizes, lambda index: read_json(folder / index))
    needed = sum(sizes.get(file, 0) for file in large if not (folder / file).exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise _disk_full(name, f"it needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free")
    for file in large:
        hf_hub_download(name, file, revision=info.sha, tqdm_class=_progress_for(name, file))
    return _snapshot(name, revision, small + large)


def _progress_for(name: str, file: str) -> Any:
    """The client draws a bar on a terminal. Elsewhere, as in a container, lines are logged."""
    from tqdm import tqdm

    progress = LoggedProgress(f"Fetching {file} of {name}")

    class Lines(tqdm):  # type: ignore[misc]
        def display(self, *args: object, **kwargs: object) -> None:
            progress.reached(self.n / (self.total or math.inf))

    return None if sys.stderr and sys.stderr.isatty() else partial(Lines, leave=False)


def _snapshot(name: str, revision: str | None, files: list[str]) -> Path:
    """Have the cache list the model's files, and move `revision` on from any older copy.

    The name moves before any file is fetched, so call this once the files are on disk.
    """
    from huggingface_hub import get_session, snapshot_download
    from tqdm import tqdm

    if _limit_wait not in (hooks := get_session().event_hooks["request"]):
        hooks.append(_limit_wait)
    patterns = list(map(glob.escape, files))
    no_bar: Any = partial(tqdm, disable=True)  # its own would go into a server's log too
    return Path(
        snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=no_bar)
    )


def _limit_wait(request: Any) -> None:
    """Give a request a time limit if it has none, as snapshot_download's listings do not."""
    from huggingface_hub.constants import HF_HUB_DOWNLOAD_TIMEOUT

    limits = request.extensions["timeout"]
    limits |= {step: HF_HUB_DOWNLOAD_TIMEOUT for step in limits if limits[step] is None}


def _cached_file(name: str, file: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _folder_with_weights(name: str, revision: str | None) -> Path | None:
    """The cache's folder for a model, if that has a config and all of the weights."""
    for file in layout.CONFIGS:
        if config := _cached_file(name, file, revision):
            break
    else:
        return None
    folder = config.parent
    names = {path.name for path in folder.iterdir() if path.exists()}  # a link may dangle
    if layout.is_adapter(names):
        return folder if names & set(layout.ADAPTER_WEIGHTS) else None
    weights = layout.weights_among(names, lambda index: read_json(folder / index))
    return folder if weights and names.issuperset(weights) else None


@contextmanager
def _explained(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except ModelLoadError:
        raise
    except Exception as error:  # the client, its HTTP library and hf_xet each have their own
        raise _explanation(name, revision, error) from None


def _explanation(name: str, revision: str | None, error: BaseException) -> ModelLoadError:
    from huggingface_hub import constants, errors

    if isinstance(error, errors.LocalEntryNotFoundError | ValueError) and error.__cause__:
        error = error.__cause__  # the client wraps most failures to ask the Hub in these
    said = next((line for line in str(error).splitlines() if line), type(error).__name__)
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    elsewhere = f"run `asr-server download {name}` where there is a network, and copy HF_HOME"
    # hf_xet raises RuntimeError, so only the text tells.
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return _disk_full(name, "it filled up during the download")
    if isinstance(error, errors.GatedRepoError):  # a kind of RepositoryNotFoundError
        message = (
            f"{name} is gated. Ask for access at {constants.ENDPOINT}/{name}, and set HF_TOKEN "
            "to a token of the account that has it."
        )
    elif isinstance(error, errors.RepositoryNotFoundError):
        message = (
            f"{name!r} was not found, as a folder or on the Hugging Face Hub. Check the name. If "
            "the model is private, set HF_TOKEN."
        )
    elif isinstance(error, errors.RevisionNotFoundError):
        message = f"{name} has no revision {revision!r}. Give one of its branches, tags or commits."
    elif isinstance(error, errors.OfflineModeIsEnabled):
        message = f"{name} is not on disk, and HF_HUB_OFFLINE is set. Unset it, or {elsewhere}."
    elif status == 401:
        message = f"The Hub does not accept the token for {name}. Renew or unset HF_TOKEN."
    elif status:
        remedy = "Try again later" if status >= 429 else "Check the name, HF_TOKEN and any proxy"
        message = f"The Hub answered with status {status} for {name}. {remedy}."
    elif isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
        message = (
            f"{name} is not on disk, and {constants.HF_HUB_CACHE} cannot be written to. Set "
            "HF_HOME to a folder that can."
        )
    else:
        message = (
            f"{name} is not on disk, and the Hub cannot be reached ({said.rstrip('.')}). Check "
            f"the network and any proxy, or {elsewhere}."
        )
    is_unknown = status in (401, 403, 404) and not isinstance(error, errors.GatedRepoError)
    return ModelLoadError(message + (catalogue.suggestion(name) if is_unknown else ""))


def _disk_full(name: str, detail: str) -> ModelLoadError:
    from huggingface_hub import constants

    return ModelLoadError(
        f"The disk of {constants.HF_HUB_CACHE} is too full for {name}: {detail}. Free some space, "
        "or set HF_HOME to another disk."
    )
