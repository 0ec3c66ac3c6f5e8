"""The one way in which gingham compiles its inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# No fast math. With it, a kernel rounds differently when just compiled than when loaded from the cache, so
# two workers could disagree. Sums that must be quick are written out in `vectors`.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "_nrt": True,  # or a kernel would take this from its first caller
    "error_model": "numpy",
}


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def uncounted(function: F) -> F:
    """A kernel that makes no array, and so can spare each view of one an atomic count of references."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """A step of a kernel, compiled into each caller so that passing it arrays costs nothing."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))
