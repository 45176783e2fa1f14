"""Give memory that holds nothing back to the system. Only Linux with glibc is told."""

import ctypes
import mmap
import platform

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def trim_heap() -> None:
    if _libc:
        _libc.malloc_trim(0)


def discard(address: int, size: int) -> None:
    """Give back the whole pages in a range of the heap. They then read as zeros."""
    start = address + -address % mmap.PAGESIZE
    length = (address + size - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if _libc and length > 0:
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)
