"""Settings of glibc's allocator, for a whole process. On other platforms they do nothing."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_pages() -> None:
    """By default each large tensor goes back to the kernel, and faulting it in again slows every step."""
    _set(M_MMAP_MAX, 0)
    _set(M_TRIM_THRESHOLD, 2**31 - 1)


def share_memory_between_threads() -> None:
    """By default each of a server's many threads keeps the most memory that it ever needed."""
    _set(M_ARENA_MAX, 2)


def _set(parameter: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
