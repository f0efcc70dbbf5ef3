"""The on-disk cache of compiled kernels, keyed on all of the package's sources.

numba invalidates a cache entry only when the kernel's own file changes. An upgrade that changed a
callee, a constant or a named tuple in another file would run stale machine code.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


@cache
def compute_source_digest() -> str:
    """Return a hash of the contents of every Python file in the package."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _remove_stale_entries(cache_directory: str) -> None:
    """Delete the entries of other source versions, so that upgrades do not accumulate them."""
    for path in Path(cache_directory).glob("*.nb[ic]"):
        if compute_source_digest() not in path.name:
            path.unlink(missing_ok=True)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A numba cache in which an unreadable entry is a miss and a failed write is harmless."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The digest is in the file name, not only in the index: numba writes the index before the
        # machine code, so a failed write would otherwise leave a valid index to stale code.
        self._cache_file = IndexDataCacheFile(
            cache_path=self.cache_path,
            filename_base=f"{self._impl.filename_base}.{compute_source_digest()}",
            source_stamp=self._impl.locator.get_source_stamp(),
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a corrupt file can raise any exception type.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
            _remove_stale_entries(self.cache_path)
