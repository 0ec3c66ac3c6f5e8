"""Streams of ratings, and a pipeline to put them through."""

import json
from functools import cache

from gingham.models.ratings.simulation import simulate_ratings
from gingham.pipelines.ratings.pipeline import RatingsPipeline
from gingham.schemas.events import LocalMessage
from gingham.schemas.ratings import RatingsSettings


@cache
def stream(events=3000, users=150, items=200, seed=0, per_second=10.0):
    columns = (column.tolist() for column in simulate_ratings(events, users, items, seed, per_second))
    return tuple(
        {"user": f"u{user}", "item": f"i{item}", "rating": rating, "time": time}
        for user, item, rating, time in zip(*columns, strict=True)
    )


def new_pipeline(**settings):
    return RatingsPipeline("ratings", RatingsSettings(**settings))


def give(pipeline, events, role="events"):
    pipeline.process([LocalMessage(json.dumps(event).encode()) for event in events], role)
    return pipeline


def trained(events=None, **settings):
    pipeline = give(new_pipeline(**settings), stream() if events is None else events)
    pipeline.take_outputs()
    return pipeline


def published(pipeline, suffix):
    """The values published on one topic since the last call. Those of the others are dropped."""
    outgoing = pipeline.take_outputs().get(suffix)
    return [value and json.loads(value) for value in outgoing.values] if outgoing else []


def fresh_lists(pipeline):
    """Each user's last list or tombstone, once none is due."""
    while pipeline.refresh():
        pass
    outgoing = pipeline.take_outputs().get("recommendations")
    pairs = zip(outgoing.keys, outgoing.values, strict=True) if outgoing else ()
    return {key: value and json.loads(value) for key, value in pairs}


def names(answer):
    return [entry.item for entry in answer.items]
