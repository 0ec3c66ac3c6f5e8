"""`export`: a model's factors or memberships as Parquet."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from ..agents.backups import Saved
from ..pipelines.notebook import saved_settings
from ..schemas.errors import GinghamError
from ..state.store import saved_folder
from .operating import open_upkeep
from .options import Where


def export(pipeline: str, out: Path, data_dir: Path | None, where: Where) -> None:
    with ExitStack() as stack:
        if data_dir is None:
            data_dir = Path(stack.enter_context(TemporaryDirectory(prefix="gingham-")))
            with open_upkeep(where, pipeline) as upkeep:
                upkeep.backup(data_dir)
        if not saved_folder(data_dir, pipeline).is_dir():
            raise GinghamError(
                f"{data_dir} holds no saved model named {pipeline}. For a worker's, omit --data-dir."
            )
        saved = Saved(
            data_dir, pipeline, saved_settings(data_dir, pipeline) or where.settings().pipeline(pipeline)
        )
        writers: dict[str, Any] = {}
        rows: Counter[str] = Counter()
        try:
            out.mkdir(parents=True, exist_ok=True)
            for name, table in _tables(saved):
                if name not in writers:
                    writers[name] = stack.enter_context(ParquetWriter(out / f"{name}.parquet", table.schema))
                writers[name].write_table(table)
                rows[name] += len(table)
        except OSError as error:
            raise GinghamError(f"cannot write to {out}: {error}") from None
    for name, count in rows.items():
        print(f"Wrote {count:,} rows to {out / name}.parquet.")


def _tables(saved: Saved) -> Iterator[tuple[str, Any]]:
    """Each shard has its own users, and they all have every item."""
    for shard, model in enumerate(saved.models()):
        tables = model.factors() if model.settings.kind == "ratings" else {"memberships": model.memberships()}
        for name, columns in tables.items():
            if name == "users" or not shard:
                yield name, pa.table({header: _column(header, values) for header, values in columns.items()})


def _column(header: str, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:  # a vector to a row
        return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
    return pa.array(values, pa.string() if header == "user" else None)  # a shard may have none
