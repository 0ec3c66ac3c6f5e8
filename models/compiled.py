"""The one way in which gingham compiles its inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "_nrt": True,  # or a kernel would take this from its first caller
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def uncounted(function: F) -> F:
    """A kernel that makes no array, and so can spare each view of one an atomic count of references."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False}
    return cast(F, numba.njit(**options)(function))


def in_order(function: F) -> F:
    """A kernel whose sums keep their order, so that no split of its input changes a bit of them."""
    options: dict[str, Any] = _OPTIONS | {"fastmath": False}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """A step of a kernel, compiled into each caller so that passing it arrays costs nothing."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))
