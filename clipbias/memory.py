"""Requests to Python's collector and to glibc's allocator. With any other allocator, those do nothing."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """After a large scan, each reader thread's arena holds on to what it freed, some 500 MB in all."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def reuse_freed_pages() -> None:
    """Before a scan. glibc keeps for reuse twice the largest block that it has seen freed, counting up to 32 MB.

    With less, it returns each page's buffers to the system, and faults them in again for the next.
    """
    bytes(31 * 2**20)


def keep_freed_memory() -> None:
    """Stop handing each large tensor back to the system, only to fault it in again for the next layer.

    This lasts for the whole process, so only the commands that run networks for minutes ask for it.
    """
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if _GLIBC:
        for option, size in ((trim_threshold, 2**30), (top_pad, 2**26), (mmap_threshold, 2**30)):
            _GLIBC.mallopt(option, size)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """While millions of objects are made and kept, Python's collector would walk them all again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
