"""Builds the pipeline that some settings call for."""

from typing import Any

from ..schemas.counts import CountsSettings
from ..schemas.events import LocalMessage
from ..schemas.pipeline import PipelineSettings
from ..schemas.ratings import RatingsSettings
from .base import Pipeline


def build(name: str, settings: PipelineSettings) -> Pipeline[Any]:
    """A new, empty pipeline of the kind that the settings name, in one piece."""
    # Imported here so that a worker loads only the models that it runs.
    if isinstance(settings, RatingsSettings):
        from .ratings.pipeline import RatingsPipeline

        return RatingsPipeline(name, settings)
    from .counts.pipeline import CountsPipeline

    assert isinstance(settings, CountsSettings)
    return CountsPipeline(name, settings)


def rehearse(name: str, settings: PipelineSettings) -> None:
    """Import a model and load the kernels that its first outputs need, which would hold those up."""
    if isinstance(settings, RatingsSettings):
        pipeline = build(name, RatingsSettings())
        pipeline.process([LocalMessage(b'{"user": 1, "item": %d, "rating": 1}' % item) for item in (1, 2)])
        pipeline.refresh()
    else:  # counts have no output until a slice ends
        build(name, settings)


def build_unit(name: str, settings: PipelineSettings, number: int) -> Pipeline[Any]:
    """What a worker runs: the whole pipeline or, with several shards, their router (0) or one of them."""
    if settings.shards == 1:
        return build(name, settings)
    from .ratings.member import Member
    from .ratings.router import Router

    assert isinstance(settings, RatingsSettings)
    return Member(name, settings, number) if number else Router(name, settings)
