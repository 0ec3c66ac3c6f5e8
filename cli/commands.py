"""Every command's flags and help. Each imports its code only when it runs, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from ..schemas.defaults import DATA_DIR, LOCAL_PORT
from .options import ANYWHERE, AS_IT_IS, AS_SET, Reading, Tuning, Where

File = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Positive = Annotated[int, Parameter(validator=validators.Number(gte=1))]

app = App(name="gingham", help="Online recommendations and change points on Kafka.", help_format="plaintext")


def command(function: Callable[..., None]) -> None:
    """Commands are listed in the order of this file."""
    app.command(function, sort_key=function.__code__.co_firstlineno)


@command
def demo(*, exit: Switch = False, http: str | None = None) -> None:
    """Stream real ratings and flights through a local Kafka and a worker.

    It starts afresh each time, in a temporary folder, and uses none of your settings.

    Args:
        exit: Stop once the data is through, instead of serving the dashboard.
        http: Where to serve the dashboard, as HOST:PORT.
    """
    from .demo import demo

    demo(exit, http)


@command
def run(
    *, where: Where = ANYWHERE, data_dir: Path | None = None, http: str | None = None, tuning: Tuning = AS_SET
) -> None:
    """Run a worker, and a local Kafka if no broker is set.

    Args:
        data_dir: The folder for the worker's RocksDB stores, and the local Kafka's topics.
        http: Where to serve the API and the dashboard, as HOST:PORT.
    """
    from .worker import run

    run(where, data_dir, http, tuning)


@command
def send(
    pipeline: str,
    file: File,
    /,
    *,
    where: Where = ANYWHERE,
    reading: Reading = AS_IT_IS,
    tuning: Tuning = AS_SET,
) -> None:
    """Put a file's events on a pipeline's topic, in time order.

    Args:
        pipeline: The pipeline's name, or another of its inputs, such as ratings.items.
        file: CSV, TSV, .dat, JSON Lines or Parquet, gzipped or not. - is standard input.
    """
    from .send import send

    send(pipeline, file, where, reading, tuning)


@command
def tail(
    topic: str,
    /,
    *,
    follow: Annotated[Switch, Parameter(alias="-f")] = False,
    last: Annotated[int | None, Parameter(alias="-n", validator=validators.Number(gte=0))] = None,
    where: Where = ANYWHERE,
) -> None:
    """Print a topic's committed messages as JSON lines.

    Args:
        topic: A pipeline's topic, such as ratings.predictions, or any other.
        follow: Go on printing messages as they come.
        last: Start from this many messages before the end of each partition.
    """
    from .tail import tail

    tail(topic, follow, last, where)


@command
def replay(
    pipeline: str,
    file: File,
    /,
    *,
    out: Path | None = None,
    data_dir: Path | None = None,
    items: Path | None = None,
    evaluate: Switch = False,
    test: Path | None = None,
    config: Path | None = None,
    reading: Reading = AS_IT_IS,
    tuning: Tuning = AS_SET,
) -> None:
    """Run a file through a pipeline in time order, with no broker.

    Args:
        pipeline: The pipeline's name: ratings or counts, unless the settings name others.
        file: CSV, TSV, .dat, JSON Lines or Parquet, gzipped or not. - is standard input.
        out: The folder for each output as JSON lines, summary.json and report.html.
        data_dir: Keep the model here, and go on from the one that is here.
        items: A file of items' titles and categories, to read first.
        evaluate: Score the recommender's lists as it learns, beside two baselines.
        test: A file of held-out ratings, to score the finished recommender on.
        config: The settings file.
    """
    from .replay import replay

    replay(pipeline, file, out, data_dir, items, evaluate, test, config, reading, tuning)


@command
def check(
    pipeline: str,
    file: File | None = None,
    /,
    *,
    last: Annotated[Positive, Parameter(alias="-n")] = 100,
    where: Where = ANYWHERE,
    reading: Reading = AS_IT_IS,
    tuning: Tuning = AS_SET,
) -> None:
    """Show how events are read, or why they are not.

    Nothing is learned, stored or published.

    Args:
        pipeline: The pipeline's name, or another of its inputs, such as ratings.items.
        file: The file to try. Without one, the latest messages on the pipeline's topics are tried.
        last: How many messages to try from each partition.
    """
    from .check import check

    check(pipeline, file, last, where, reading, tuning)


@command
def simulate(
    stream: Literal["ratings", "counts", "paper"],
    /,
    *,
    out: Path | None = None,
    truth: Path | None = None,
    events: Positive = 100_000,
    users: Positive = 1000,
    items: Positive = 500,
    slices: Positive = 200,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
) -> None:
    """Write a stream of events whose true answers are known.

    Args:
        stream: ratings has users with tastes. counts has 6 x 5 clusters, one of which changes its habits
            two thirds of the way through. paper is the 350 x 300 experiment of the Zip-dLBM paper.
        out: A .csv, .parquet or .jsonl file. By default, JSON lines go to standard output.
        truth: A JSON file for the times of the changes, and each id's cluster in the last slice.
        events: How many ratings.
        users: How many users give them.
        items: How many items get them.
        slices: How many one-minute slices of counts.
        seed: The same seed gives the same stream.
    """
    from .simulate import simulate

    simulate(stream, out, truth, events, users, items, slices, seed)


@command
def export(pipeline: str, /, *, out: Path, data_dir: Path | None = None, where: Where = ANYWHERE) -> None:
    """Write a model's factors or memberships as Parquet.

    Args:
        pipeline: The pipeline's name.
        out: The folder for the files.
        data_dir: A folder that replay, backup or a notebook wrote. Without it, the live model is read.
    """
    from .export import export

    export(pipeline, out, data_dir, where)


@command
def broker(*, port: int = LOCAL_PORT, data_dir: Path = Path(DATA_DIR)) -> None:
    """Run only the local Kafka.

    It is Apache Kafka with one node, on loopback.

    Args:
        port: The port to listen on.
        data_dir: Where Kafka keeps its topics.
    """
    from .worker import broker

    broker(port, data_dir)


@command
def status(*, where: Where = ANYWHERE, json: Switch = False) -> None:
    """Show each pipeline's owner, lag and figures, as last committed.

    Exits with 1 unless all are running.

    Args:
        json: Print one JSON object for each pipeline.
    """
    from .operating import status

    status(where, json)


@command
def topics(*, where: Where = ANYWHERE, apply: Switch = False) -> None:
    """Print the topics, configs and ACLs that the settings need.

    They are printed as commands for Kafka's own tools.

    Args:
        apply: Create the missing topics now, and set the configs of gingham's own.
    """
    from .operating import topics

    topics(where, apply)


@command
def backup(pipeline: str, folder: Path, /, *, where: Where = ANYWHERE) -> None:
    """Copy a pipeline's latest commit from Kafka into a folder.

    Its workers may keep running.
    """
    from .operating import backup

    backup(pipeline, folder, where)


@command
def restore(pipeline: str, folder: Path, /, *, where: Where = ANYWHERE, start_at: str | None = None) -> None:
    """Seed a pipeline from a backup or a saved model.

    Its changelog must be empty. `replay --data-dir` and a notebook's `save` write such models.

    Args:
        start_at: Where to take up the inputs: earliest, latest, or the time at which messages were sent.
            By default, just after the model's own last event.
    """
    from .operating import restore

    restore(pipeline, folder, where, start_at)


@command
def reshard(pipeline: str, folder: Path, /, *, where: Where = ANYWHERE) -> None:
    """Regroup a recommender into as many shards as the settings now say.

    Its workers must be stopped. The model is first backed up into the folder.
    """
    from .operating import reshard

    reshard(pipeline, folder, where)


@command
def reset(
    pipeline: str, /, *, where: Where = ANYWHERE, start_at: str = "earliest", yes: Switch = False
) -> None:
    """Erase a pipeline's model.

    A new one learns the inputs again, and publishes its outputs again.

    Args:
        start_at: Where the new model starts: earliest, latest, or the time at which messages were sent.
        yes: Confirm that the model is to be erased.
    """
    from .operating import reset

    reset(pipeline, where, start_at, yes)


@command
def skip(pipeline: str, /, *, where: Where = ANYWHERE) -> None:
    """Go on after retention or a recreated topic took unread events.

    The model is kept, and takes up the oldest events that are left.
    """
    from .operating import skip

    skip(pipeline, where)


@command
def test_alert(*, config: Path | None = None) -> None:
    """Send a test alert to the webhook and to Alertmanager.

    It is sent as a worker would send it, and needs no Kafka.

    Args:
        config: The settings file.
    """
    from .integrating import test_alert

    test_alert(config)


@command
def schemas(folder: Path, /, *, config: Path | None = None) -> None:
    """Write OpenAPI, AsyncAPI and JSON Schemas into a folder.

    Args:
        config: The settings file.
    """
    from .integrating import schemas

    schemas(folder, config)
