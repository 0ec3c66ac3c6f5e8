"""Names for the kinds of array that the recommender passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int32]  # of users or of items
Singles = NDArray[np.float32]
Record = Any  # one row of a table. A kernel reads and writes its fields as attributes.

NONE = -1  # in place of a user, an item or a slot
