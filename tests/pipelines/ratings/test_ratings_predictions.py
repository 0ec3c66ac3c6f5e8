import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gingham.pipelines.ratings.predictions import number_lines

SHORT = st.integers(0, 10**7).map(lambda n: n / 10**4)


@given(st.lists(SHORT) | st.lists(SHORT | st.just(-0.0) | st.floats(-1e30, 1e30)))
def test_numbers_are_written_as_msgspec_writes_them(numbers):
    assert number_lines(np.array(numbers, float)).tobytes() == msgspec.json.Encoder().encode_lines(numbers)
