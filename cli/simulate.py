"""`simulate`: streams whose true answers are known."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ..models.counts.simulation import PAPER_CHANGES, SimulatedSlice, heavy_stream, paper_stream
from ..models.ratings.simulation import simulate_ratings
from ..pipelines.tables.frames import Table
from ..schemas.errors import GinghamError
from ..schemas.times import format_time
from .progress import say

START = 1_704_067_200  # 2024-01-01
SLICE_SECONDS = 60  # as the default pipeline has
ROWS_WRITTEN = 100_000


def simulate(
    stream: str,
    out: Path | None,
    truth: Path | None,
    events: int,
    users: int,
    items: int,
    slices: int,
    seed: int,
) -> None:
    known: dict[str, Any] = {}
    if stream == "ratings":
        if truth:
            raise GinghamError("--truth is for counts and paper: each rating is its own answer.")
        user, item, rating, time = simulate_ratings(events, users, items, seed)
        tables = iter([pa.table({"user": user, "item": item, "rating": rating, "time": time})])
    else:
        paper = stream == "paper"
        changes = PAPER_CHANGES if paper else {"intensity": (2 * slices // 3,)}
        simulated = (
            paper_stream(seed, slices) if paper else heavy_stream(seed, slices, change=2 * slices // 3)
        )
        known["changes"] = {
            signal: [format_time(START + index * SLICE_SECONDS) for index in indices if index < slices]
            for signal, indices in changes.items()
        }
        tables = _count_tables(simulated, known)
    try:
        write_tables(tables, out)
        if truth:
            truth.write_bytes(msgspec.json.encode(known) + b"\n")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GinghamError(f"cannot write the stream: {error}") from None
    for signal, times in known.get("changes", {}).items():
        if times:
            say(f"The true {signal} changes at {', '.join(times)}.")


def _count_tables(slices: Iterable[SimulatedSlice], known: dict[str, Any]) -> Iterator[Table]:
    for index, cells in enumerate(slices):
        time = np.full(len(cells.rows), START + index * SLICE_SECONDS)
        yield pa.table({"row": cells.rows, "column": cells.columns, "count": cells.counts, "time": time})
    known["rows"] = dict(enumerate(cells.row_clusters.tolist()))
    known["columns"] = dict(enumerate(cells.column_clusters.tolist()))


def write_tables(tables: Iterator[Table], out: Path | None) -> None:
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches(ROWS_WRITTEN))
    writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    if out and out.suffix in writers:
        with writers[out.suffix](out, first.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return
    event: Any = msgspec.defstruct("Event", first.column_names, gc=False)
    with out.open("wb") if out else nullcontext(sys.stdout.buffer) as file:
        for batch in batches:
            columns = (column.to_numpy().tolist() for column in batch.columns)
            file.write(msgspec.json.Encoder().encode_lines(map(event, *columns)))
