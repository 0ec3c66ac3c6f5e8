"""The mathematics, on arrays of integer indices. No I/O, no clock, no Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .changes.detector import Alarm, ChangeDetector

__all__ = ["Alarm", "ChangeDetector"]


def __getattr__(name: str) -> Any:
    """Import on first use, since numba takes longer to load than most commands take to run."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".changes.detector", __name__), name)
