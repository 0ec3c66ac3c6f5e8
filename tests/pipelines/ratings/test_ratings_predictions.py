import json

import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gingham.models.ratings.model import Forecast
from gingham.pipelines.ratings.predictions import encode_predictions, number_lines
from gingham.schemas.events import MAX_ID_LENGTH
from gingham.schemas.ratings_scale import Scale
from gingham.state.lookup import spell

SHORT = st.integers(0, 10**7).map(lambda n: n / 10**4)


@given(st.lists(SHORT) | st.lists(SHORT | st.just(-0.0) | st.floats(-1e30, 1e30)))
def test_numbers_are_written_as_msgspec_writes_them(numbers):
    assert number_lines(np.array(numbers, float)).tobytes() == msgspec.json.Encoder().encode_lines(numbers)


IDS = st.text(min_size=1) | st.just("\1" * MAX_ID_LENGTH)  # the longest, once escaped
CHANCES = st.integers(1, 10**6).map(lambda n: n / 10**6)


@given(st.lists(st.tuples(IDS, IDS, SHORT, CHANCES, st.floats(-1e30, 1e30)), min_size=1), st.integers(0, 3))
def test_a_prediction_reads_back_as_what_was_predicted(rows, levels):
    users, items, predicted, chances, ratings = zip(*rows, strict=True)
    odds = np.outer(chances, np.ones(levels)).astype(np.float32) if levels else None
    forecast = Forecast(np.array(predicted), odds, None)
    messages = encode_predictions(
        spell(users), spell(items), forecast, np.array(ratings), Scale.parse("real")
    )
    assert list(map(json.loads, messages)) == [
        {"user": u, "item": i, "predicted": p, "probabilities": [chance] * levels or None, "rating": r}
        for u, i, p, chance, r in rows
    ]
