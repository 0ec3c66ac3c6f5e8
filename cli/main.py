"""The command line. Commands are named by import path, so that `--help` loads none of them."""

import os
import sys

from cyclopts import App

from ..schemas.errors import GinghamError

COMMANDS = {
    "run": ("worker:run", "Run a worker, and a local Kafka if no broker is set."),
    "broker": ("worker:broker", "Run only the local Kafka."),
}

app = App(name="gingham", help="Online recommendations and change points on Kafka.", help_format="plaintext")
for place, (name, (target, summary)) in enumerate(COMMANDS.items()):
    app.command(f"{__package__}.{target}", name=name, help=summary, sort_key=place)


def main() -> None:
    # One BLAS thread is faster on small products, and makes results the same on any number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except GinghamError as error:
        sys.exit(f"gingham: {error}")
