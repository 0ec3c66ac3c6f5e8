"""What the file commands tell the person who runs them. All of it goes to standard error."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..schemas.text import printable

REASONS_SHOWN = 5
REASONS_KEPT = 1000


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with how much is done. The bar shows only on a terminal."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda done: bar.update(task, completed=done)


class Rejections:
    """Counts rejections by their sort of reason, and keeps the first example of each."""

    def __init__(self) -> None:
        self.total = 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, where: str, reason: str) -> None:
        self.total += 1
        sort = re.sub(r"'.*'|-?\d[\d.,:TZ-]*", "", reason)
        if sort in self._counts or len(self._counts) < REASONS_KEPT:
            self._counts[sort] += 1
            self._examples.setdefault(sort, f"{where}: {reason}")

    def lines(self) -> list[str]:
        return [
            self._examples[sort] + (f" ({count - 1:,} more like it)" if count > 1 else "")
            for sort, count in self._counts.most_common(REASONS_SHOWN)
        ]
