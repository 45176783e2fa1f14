"""Read what torch.save wrote, into NumPy, with no torch. None of the file's own code is run."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_STORAGES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "Long": "<i8", "Int": "<i4"}


def read_pickle(file: Path) -> Any:
    """The saved value. Its tensors are arrays. A damaged file may raise any error."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            return _Unpickler(
                archive.open(f"{folder}/data.pkl"),
                lambda key, kind, count: np.frombuffer(archive.read(f"{folder}/data/{key}"), kind),
            ).load()
    return _read_stream(BytesIO(file.read_bytes()))


def _read_stream(stream: BytesIO) -> Any:
    """Before torch 1.6: three headers, the value, a list of its storages, and then their bytes."""
    storages: dict[str, NDArray[Any]] = {}

    def storage(key: str, kind: str, count: int) -> NDArray[Any]:
        return storages.setdefault(key, np.empty(count, kind))

    *_, value, keys = (_Unpickler(stream, storage).load() for _ in range(5))
    for key in keys:
        stream.read(8)  # its length
        storages[key][:] = np.frombuffer(stream.read(storages[key].nbytes), storages[key].dtype)
    return value


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], storage: Callable[[str, str, int], NDArray[Any]]) -> None:
        super().__init__(stream)
        self._storage = storage

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch":
            return _STORAGES[name.removesuffix("Storage")]
        known = {"collections.OrderedDict": OrderedDict, "torch._utils._rebuild_tensor_v2": _tensor}
        return known[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> NDArray[Any]:
        _, kind, key, _, count, *_ = pid
        return self._storage(key, kind, count)


def _tensor(
    storage: NDArray[Any], offset: int, shape: tuple[int, ...], steps: tuple[int, ...], *_: object
) -> NDArray[Any]:
    """A view of the storage. NumPy checks that it lies within."""
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [step * size for step in steps])
