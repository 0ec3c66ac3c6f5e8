"""Loads all that the image runs, so the build fails if any is missing, and keeps bytecode for just that."""

from importlib import import_module

import numba
import numpy as np

MODULES = [
    *(f"gingham.cli.{name}" for name in ("main", "worker", "operating", "integrating", "tail", "check")),
    "gingham.agents.worker",
    "gingham.web.server",
    "gingham.pipelines.ratings.regroup",  # and with it the recommender, its router and its shards
    "gingham.pipelines.counts.pipeline",
    "confluent_kafka.schema_registry.avro",
    "confluent_kafka.schema_registry.json_schema",
]

for module in MODULES:
    import_module(module)
# Most of the compiler, and its link to BLAS, load only on first use.
numba.njit(lambda square: square @ square)(np.eye(2))
