"""Runs a command, and turns its failure into one line."""

import gc
import io
import os
import sys

from ..schemas.errors import GinghamError
from .commands import app


def main() -> None:
    # One BLAS thread is faster on small products, and makes results the same on any number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Events form no cycles, yet by default every 700 of them would start a collection.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except GinghamError as error:
        sys.exit(f"gingham: {error}")
    except ModuleNotFoundError as error:
        if error.name != "pyarrow":
            raise
        sys.exit(
            "gingham: reading or writing a file of events needs pyarrow, which the Docker image leaves out. "
            "Install gingham with pip, and run this command there."
        )
    finally:
        gc.freeze()  # or Python would walk the whole of numba before it exits
