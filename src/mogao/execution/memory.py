"""Tuning the C library's allocator for short-lived arrays."""

import ctypes
import platform

M_TRIM_THRESHOLD = -1  # from malloc.h
M_MMAP_THRESHOLD = -3
MEGABYTE = 2**20
RETAINED_ARRAY_COUNT = 4  # the heap keeps this many freed arrays of the maximum size


def configure_allocator(max_array_megabytes: int = 16) -> None:
    """Make glibc reuse freed arrays. Returning each to the kernel costs a fifth of the time in page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, max_array_megabytes * MEGABYTE)
        libc.mallopt(M_TRIM_THRESHOLD, RETAINED_ARRAY_COUNT * max_array_megabytes * MEGABYTE)
