"""Predictions as they are published."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Floats
from ...models.ratings.arrays import Singles
from ...models.ratings.model import Forecast
from ...schemas.ratings_answers import Prediction
from ...schemas.ratings_scale import Scale

DECIMALS = 4

_encode_lines = msgspec.json.Encoder().encode_lines


def rounded(ratings: Floats, scale: Scale) -> Floats:
    """To a ten-thousandth of a step or finer. Amounts may be of any size, and keep every digit."""
    if not scale.step:
        return ratings
    return ratings.round(DECIMALS - min(0, int(np.floor(np.log10(2 * scale.step)))))


def rounded_probabilities(probabilities: Singles | None, count: int) -> Any:
    if probabilities is None:
        return repeat(None, count)
    return probabilities.astype(float).round(6).tolist()


def encode_predictions(
    users: list[str], items: list[str], forecast: Forecast, ratings: Floats, scale: Scale
) -> list[bytes]:
    predicted = rounded(forecast.predicted, scale).tolist()
    probabilities = rounded_probabilities(forecast.probabilities, len(users))
    return _encode_lines(
        map(Prediction, users, items, predicted, probabilities, ratings.tolist())
    ).splitlines()
