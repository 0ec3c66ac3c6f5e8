"""`export`: a model's factors or memberships as Parquet."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ..pipelines.kinds import build
from ..pipelines.notebook import saved_settings
from ..schemas.errors import GinghamError
from ..state.records import Recorder
from ..state.store import Store, saved_folder
from .operating import open_upkeep
from .options import Where


def export(pipeline: str, out: Path, data_dir: Path | None, where: Where) -> None:
    with ExitStack() as stack:
        if data_dir is None:
            data_dir = Path(stack.enter_context(TemporaryDirectory(prefix="gingham-")))
            with open_upkeep(where, pipeline) as upkeep:
                upkeep.backup(data_dir)
        model = _load(data_dir, pipeline, where)
    tables = model.factors() if model.settings.kind == "ratings" else {"memberships": model.memberships()}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, columns in tables.items():
            table = pa.table({header: _column(values) for header, values in columns.items()})
            pyarrow.parquet.write_table(table, file := out / f"{name}.parquet")
            print(f"Wrote {len(table):,} rows to {file}.")
    except OSError as error:
        raise GinghamError(f"cannot write to {out}: {error}") from None


def _load(data_dir: Path, name: str, where: Where) -> Any:
    folder = saved_folder(data_dir, name)
    if not folder.is_dir():
        raise GinghamError(f"{data_dir} holds no saved model named {name}. For a worker's, omit --data-dir.")
    model = build(name, saved_settings(data_dir, name) or where.settings().pipeline(name))
    with Store(folder) as store:
        Recorder(model).load(store.records())
    return model


def _column(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:  # a vector to a row
        return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
    return pa.array(values)
