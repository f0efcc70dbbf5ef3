"""The one way kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from numba import njit

from hullrl._kernel_cache import KernelCache

# No Python-style division checks, and no C-callable wrapper: both only add compile time here.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk where possible."""
    dispatcher: Any = njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No writable directory: a read-only install without a home.
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    options |= {"no_cpython_wrapper": True}
    return cast(Function, njit(**_OPTIONS, **options)(function))


# Passing an array between kernels counts references with atomic instructions, which costs more
# than a small kernel's own work. Kernels that allocate nothing can do without.
def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for a function that creates no array."""
    return kernel(function, _nrt=False)


def lean_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `helper`, for a function that creates no array."""
    return helper(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `lean_helper`, for the body of a hot loop."""
    return helper(function, _nrt=False, forceinline=True)


def inlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, for a function that Python calls too."""
    return kernel(function, _nrt=False, forceinline=True)
