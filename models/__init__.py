"""The mathematics, on arrays of integer indices. No I/O, no clock, no Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .changes.detector import Alarm, ChangeDetector
    from .ratings.model import RatingModel
    from .ratings.ranker import Ranker
    from .ratings.svd import IncrementalSVD

__all__ = ["Alarm", "ChangeDetector", "IncrementalSVD", "Ranker", "RatingModel"]

_HOMES = {
    "Alarm": ".changes.detector",
    "ChangeDetector": ".changes.detector",
    "IncrementalSVD": ".ratings.svd",
    "Ranker": ".ratings.ranker",
    "RatingModel": ".ratings.model",
}


def __getattr__(name: str) -> Any:
    """Import on first use, since numba takes longer to load than most commands take to run."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
