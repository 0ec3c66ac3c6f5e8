"""Small seeded streams, and what an undisturbed pipeline makes of them."""

import json
from collections import defaultdict

import numpy as np

from gingham.pipelines.kinds import build
from gingham.schemas.events import LocalMessage

START = 1_700_006_400  # a midnight
DAY = 86_400


def ratings(count, seed=0, first=0):
    """Ratings `first` to `first + count` of a stream in which three share each second."""
    rng = np.random.default_rng([seed, first])
    users, items = rng.integers(2000, size=count), (1000 * rng.random(count) ** 2).astype(int)
    levels = np.clip(np.rint(3 + (users + items) % 2 + rng.normal(0, 0.8, count)), 1, 5)
    return [
        {"user": f"u{user}", "item": f"i{item}", "rating": int(level), "time": START + (first + n) // 3}
        for n, (user, item, level) in enumerate(zip(users, items, levels, strict=True))
    ]


def counts(count, seed=0, first=0, per_day=400):
    """Counts with two planted clusters a side. All are at noon, so idle seconds close no slice."""
    rng = np.random.default_rng([seed, first])
    rows = rng.integers(60, size=count)
    columns = 2 * rng.integers(20, size=count) + (rows + (rng.random(count) < 0.1)) % 2
    return [
        {"row": f"r{row}", "column": f"c{column}", "time": START + (first + n) // per_day * DAY + DAY // 2}
        for n, (row, column) in enumerate(zip(rows, columns, strict=True))
    ]


def messages_of(events):
    return [LocalMessage(json.dumps(event).encode(), position=n) for n, event in enumerate(events)]


def undisturbed(settings, name, messages, idle=0):
    """A pipeline that has processed these messages with no broker, and its outputs by suffix."""
    pipeline = build(name, settings.pipeline(name))
    outputs = defaultdict(list)
    for start in range(0, len(messages), 5000):
        pipeline.process(messages[start : start + 5000])
    for _ in range(idle):
        pipeline.tick(1)
    for suffix, outgoing in pipeline.take_outputs().items():
        outputs[suffix] += [json.loads(value or "null") for value in outgoing.values]
    return pipeline, outputs


def predictions(settings, events):
    return undisturbed(settings, "ratings", messages_of(events))[1]["predictions"]
