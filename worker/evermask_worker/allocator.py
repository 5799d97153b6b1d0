"""The C allocator's settings."""

import ctypes
import platform

from evermask.limits import MIB


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each layer's buffers, only to fault them in again for the next layer.

    Call it before any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 64 * MIB)
        mallopt(trim_threshold, 1024 * MIB)
        mallopt(arena_max, 1)  # other arenas give back their 64 MiB heaps whatever the thresholds say
