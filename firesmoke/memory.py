"""How much memory there is, and keeping what was freed for reuse."""

import ctypes
import platform


def reuse_freed_memory(any_size: bool = False) -> None:
    """Stop glibc from returning freed arrays to the kernel: those up to 32 MB, or of `any_size`.

    Faulting their pages in again takes half of reading a JPEG, and a third of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, mmap_max, libc = -1, -2, -3, -4, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(top_pad, 64 << 20)  # a whole heap, or other threads' heaps are unmapped when they empty
        libc.mallopt(*((mmap_max, 0) if any_size else (mmap_threshold, 32 << 20)))


def memory_budget(processes: int = 1) -> int:
    """Half of the memory that is free now, within a container's limit."""
    import psutil

    free = psutil.virtual_memory().available
    try:
        with open("/sys/fs/cgroup/memory.max") as limit:
            free = min(free, int(limit.read()))
    except (OSError, ValueError):  # no container, or no limit
        pass
    return free // 2 // processes
