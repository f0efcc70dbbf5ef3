"""Refusing work that would not fit, before the operating system kills the process."""

from contextlib import suppress
from pathlib import Path

from hullrl.errors import MemoryLimitError

_SMALL = 64 * 2**20  # Not worth asking the operating system about.
_SHARE = 0.8  # Leaves room for temporaries and for other programs.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # In bytes, or "max". psutil does not see it.


def available_memory() -> float:
    """Return the bytes that this process can still take."""
    import psutil

    process = psutil.Process()
    available = float(psutil.virtual_memory().available)
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            available = min(available, limit - process.memory_info().vms)
    with suppress(OSError, ValueError):
        available = min(available, int(_CONTAINER_LIMIT.read_text()) - process.memory_info().rss)
    return available


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise `MemoryLimitError` with `remedy`, unless `size` more bytes are free for `what`."""
    if size > _SMALL and size > (spare := _SHARE * max(available_memory(), 0)):
        raise MemoryLimitError(
            f"{what} would need about {size / 2**30:,.2f} GB of memory, and "
            f"{spare / 2**30:,.2f} GB can be spared; {remedy}"
        )
