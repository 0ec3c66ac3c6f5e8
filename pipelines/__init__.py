"""Messages in, outputs and changed state out, with no broker and no clock."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that a worker imports neither pyarrow nor a model that it does not run.
_HOMES = {"Recommender": ".ratings.notebook", "CoClustering": ".counts.notebook"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
