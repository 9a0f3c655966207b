"""Keep the memory that one layer frees for the next.

glibc hands it back to the system, and the page faults of getting it again took a third of SmolVLM's image encoder.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h; see mallopt(3).
_LARGEST_BLOCK, _MOST_KEPT = 32 * 2**20, 256 * 2**20


def keep_freed_memory() -> None:
    """Let this process keep up to 256 MB of freed blocks, as large as glibc allows. Elsewhere it does nothing."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
