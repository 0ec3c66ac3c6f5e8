"""Puts event tables in time order, through the disk when they do not fit in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..pipelines.tables.frames import Table, sort_keys

KEY = "key"
RUN_BYTES = 64 * 2**20  # sorted in memory at a time
ROWS_IN_PIECE = 16_000  # of each run that are in memory while they are merged


class SortedEvents:
    """Takes in every table at once, and then gives their rows in time order, with ties as they came."""

    def __init__(self, tables: Iterable[Table], scratch: Path, run_bytes: int = RUN_BYTES) -> None:
        self._runs: list[Path] = []
        self._length = 0
        held: list[Table] = []
        latest = -np.inf
        for table in filter(len, tables):
            keys = sort_keys(table, latest) if "time" in table.column_names else np.full(len(table), latest)
            latest = max(latest, keys.max())
            held.append(table.append_column(KEY, pa.array(keys)))
            self._length += len(table)
            if sum(part.nbytes for part in held) >= run_bytes:
                self._spill(held, scratch / f"run-{len(self._runs)}.arrow")
        self.timed = latest > -np.inf
        self._last_run = _sorted(held).to_batches(ROWS_IN_PIECE) if held else []

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Table]:
        runs = [*map(_pieces, self._runs), iter(self._last_run)]
        heads = {run: pa.table(piece) for run in runs if (piece := next(run, None)) is not None}
        while heads:
            # Nothing still on the disk comes before the end of the piece that ends first.
            ends = [head[KEY][-1].as_py() for head in heads.values()]
            first = int(np.argmin(ends))
            ready = []
            for place, (run, head) in enumerate(list(heads.items())):
                cut = np.searchsorted(
                    head[KEY].to_numpy(), ends[first], "right" if place <= first else "left"
                )
                ready.append(head[:cut])
                if cut < len(head):
                    heads[run] = head[cut:]
                elif (piece := next(run, None)) is not None:
                    heads[run] = pa.table(piece)
                else:
                    del heads[run]
            yield _sorted(ready).drop_columns(KEY)

    def _spill(self, held: list[Table], file: Path) -> None:
        run = _sorted(held)
        held.clear()
        with pa.ipc.new_stream(file, run.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(run, ROWS_IN_PIECE)
        self._runs.append(file)


def _sorted(tables: list[Table]) -> Table:
    table = pa.concat_tables(tables)
    return table.take(np.argsort(table[KEY].to_numpy(), kind="stable"))


def _pieces(file: Path) -> Iterator[Table]:
    with pa.OSFile(str(file)) as source:
        yield from pa.ipc.open_stream(source)
