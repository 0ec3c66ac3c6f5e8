from typing import Any

from ..schemas.counts import CountsSettings
from ..schemas.pipeline import PipelineSettings
from ..schemas.ratings import RatingsSettings
from .base import Pipeline


def build(name: str, settings: PipelineSettings) -> Pipeline[Any]:
    """A new, empty pipeline of the kind that the settings name."""
    # Imported here so that a worker loads only the models that it runs.
    if isinstance(settings, RatingsSettings):
        from .ratings.pipeline import RatingsPipeline

        return RatingsPipeline(name, settings)
    from .counts.pipeline import CountsPipeline

    assert isinstance(settings, CountsSettings)
    return CountsPipeline(name, settings)
