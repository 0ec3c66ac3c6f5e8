"""Finds or fetches what the local Kafka runs on: a Java runtime and Kafka's jars."""

import asyncio
import fcntl
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import DownloadColumn, Progress, SpinnerColumn, TextColumn

from ..schemas.errors import GinghamError

KAFKA_VERSION = "4.3.2"
JARS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
OLDEST_JAVA = 17
FETCHED_JAVA = "openjdk=21"

console = Console(stderr=True)


def java() -> Path:
    """The `java` on PATH if it is new enough, or else conda-forge's."""
    if (found := shutil.which("java")) and _version(found) >= OLDEST_JAVA:
        return Path(found)
    return _cached("openjdk", _fetch_java) / "lib/jvm/bin/java"


def kafka_classpath() -> str:
    return str(_cached(f"kafka-{KAFKA_VERSION}", _fetch_jars) / "*")


def _version(java: str) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """A folder of the user's cache, filled by one process, and again if that one was cut short."""
    folder = user_cache_path("gingham", ensure_exists=True) / name
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                fetch(folder)
            except GinghamError:
                raise
            except Exception as error:  # neither fetcher has an error class of its own
                raise GinghamError(
                    f"cannot download {name}: {error}. Check the network, or use a Kafka of your own "
                    "with --broker."
                ) from error
            (folder / "complete").touch()
    return folder


def _fetch_java(folder: Path) -> None:
    if not find_spec("rattler"):
        raise GinghamError(
            f"the local Kafka needs Java {OLDEST_JAVA} or later, and there is none on PATH. Install one "
            "(`apt install default-jre-headless`, `brew install openjdk`), or install gingham with its "
            "`demo` extra, which fetches one, or use a Kafka of your own with --broker."
        )
    import rattler

    async def install() -> None:
        packages = await rattler.solve(
            ["conda-forge"], [FETCHED_JAVA], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, folder, execute_link_scripts=False, show_progress=console.is_terminal)

    console.print(f"There is no Java {OLDEST_JAVA}+ on PATH. Fetching conda-forge's OpenJDK, once.")
    asyncio.run(install())


def _fetch_jars(folder: Path) -> None:
    import jgo
    from jgo.maven import PythonResolver

    console.print(f"Fetching Apache Kafka {KAFKA_VERSION} (44 MB), once.")
    columns = SpinnerColumn(), DownloadColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task("", total=None)

        @contextmanager
        def downloading(file: str, size: int) -> Iterator[Callable[[int], None]]:
            progress.update(task, description=file)
            yield lambda count: progress.advance(task, count)

        for jar in jgo.build(JARS, resolver=PythonResolver(progress_callback=downloading)).all_jars:
            shutil.copy(jar, folder)
