"""The command line. Commands are named by import path, so that `--help` loads none of them."""

import io
import os
import sys

from cyclopts import App

from ..schemas.errors import GinghamError

COMMANDS = {
    "demo": ("demo:demo", "Stream real ratings and flights through a local Kafka and a worker."),
    "run": ("worker:run", "Run a worker, and a local Kafka if no broker is set."),
    "send": ("send:send", "Put a file's events on a pipeline's topic."),
    "tail": ("tail:tail", "Print a topic as JSON lines."),
    "replay": ("replay:replay", "Run a file through a pipeline, with no broker."),
    "check": ("check:check", "Show how a file's or a topic's events are read, or why they are not."),
    "simulate": ("simulate:simulate", "Write a stream of events whose true answers are known."),
    "export": ("export:export", "Write a model's factors or memberships as Parquet."),
    "broker": ("worker:broker", "Run only the local Kafka."),
    "status": ("operating:status", "Show each pipeline's owner, lag and figures."),
    "topics": ("operating:topics", "Print the topics, configs and ACLs that the settings need."),
    "backup": ("operating:backup", "Copy a pipeline's model from Kafka into a folder."),
    "restore": ("operating:restore", "Seed a pipeline from a backup or a saved model."),
    "reset": ("operating:reset", "Erase a pipeline's model, to learn its inputs again."),
    "skip": ("operating:skip", "Go on after retention or a recreated topic took unread events."),
    "test-alert": ("integrating:test_alert", "Send a test alert to the webhook and to Alertmanager."),
    "schemas": ("integrating:schemas", "Write OpenAPI, AsyncAPI and JSON Schemas into a folder."),
}

app = App(name="gingham", help="Online recommendations and change points on Kafka.", help_format="plaintext")
for place, (name, (target, summary)) in enumerate(COMMANDS.items()):
    app.command(f"{__package__}.{target}", name=name, help=summary, sort_key=place)


def main() -> None:
    # One BLAS thread is faster on small products, and makes results the same on any number of cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except GinghamError as error:
        sys.exit(f"gingham: {error}")
