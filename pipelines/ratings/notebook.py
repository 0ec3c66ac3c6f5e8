"""The recommender, for data frames."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ...models.arrays import Floats
from ...schemas.changes import ChangePoint
from ...schemas.errors import GinghamError
from ...schemas.pipeline import EVENTS
from ...schemas.ratings import ITEMS, RatingsSettings
from ...schemas.ratings_answers import Recommendations, Similar
from ...schemas.ratings_scale import other_scale
from ..notebook import Notebook, one_blas_thread
from ..tables.frames import ratings_of, read_frame
from .pipeline import RatingsPipeline
from .predictions import rounded
from .queries import Id


class Recommender(Notebook[RatingsPipeline]):
    """Learns ratings, clicks or purchases, and recommends.

    >>> import pyarrow as pa
    >>> ratings = pa.table({"user": ["ann", "ann", "bo"], "item": ["Up", "Jaws", "Up"], "rating": [5, 4, 5]})
    >>> model = Recommender(scale="1:5:1").learn(ratings)
    >>> [entry.item for entry in model.recommend("bo").items]
    ['Jaws']

    Each list takes the `options` of the pipeline's query: `offset`, `categories`, `exclude` and `explain`.
    """

    settings_type = RatingsSettings
    _scale_is_set = True  # as it is in a loaded model

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._scale_is_set = "scale" in settings

    def learn(self, frame: Any) -> Self:
        """Learn a frame's events, in time order. Rows that cannot be learned are left in `rejections`."""
        events = self._read(frame, EVENTS)
        if not self._scale_is_set and (
            scale := other_scale(ratings_of(events), self.pipeline.settings.scale)
        ):
            raise GinghamError(
                "many of these events are not on the default scale, whole stars from 1 to 5. "
                f'Make the model with Recommender(scale="{scale}"), which holds them.'
            )
        return self._feed(events, EVENTS)

    def describe(self, frame: Any) -> Self:
        """Take items' titles, categories and whether they are hidden."""
        return self._feed(self._read(frame, ITEMS), ITEMS)

    def predict(self, frame: Any) -> Floats:
        """The predicted rating for each row's user and item, in the frame's order. Nothing is learned."""
        pipeline = self.pipeline
        fields = {
            name: column for name, column in pipeline.settings.fields.items() if name in ("user", "item")
        }
        events = read_frame(frame, RatingsSettings(fields=fields))
        numbers = []
        for name, ids in (("user", pipeline.users), ("item", pipeline.items)):
            given = events[name].to_pylist()
            if None in given:
                raise GinghamError(f"row {given.index(None)}: the {name} is blank.")
            numbers.append(ids.find_all(given))
        return rounded(pipeline.model.predict(numbers[0], numbers[1], np.nan).predicted, pipeline.model.scale)

    def recommend(self, user: Id, n: int = 10, **options: Any) -> Recommendations:
        with one_blas_thread():
            return self.pipeline.recommend(user, n, **options)

    def for_session(self, items: Sequence[Id], n: int = 10, **options: Any) -> Recommendations:
        """For an unknown visitor who has just seen these items, oldest first."""
        with one_blas_thread():
            return self.pipeline.for_session(items, n, **options)

    def similar(self, item: Id, n: int = 10, **options: Any) -> Similar:
        with one_blas_thread():
            return self.pipeline.similar(item, n, **options)

    def trending(self, n: int = 10, **options: Any) -> Recommendations:
        return self.pipeline.trending(n, **options)

    def change_points(self, n: int = 1000) -> list[ChangePoint]:
        """Newest first."""
        return self.pipeline.change_points(n)
