"""What either form of the co-clustering makes of one slice."""

from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Floats, Integers


class Memberships(NamedTuple):
    """Some rows, or some columns, and how likely each is to be in each cluster."""

    members: Integers
    probabilities: Floats


@dataclass
class Estimate:
    alpha: Floats
    beta: Floats
    pi: float
    intensity: Floats  # Λ
    size: tuple[int, int]  # the slice's rows and columns
    memberships: tuple[Memberships, Memberships]  # of every row and column that may have moved
    evidence: dict[str, tuple[Floats, float]]  # the form's own signals, each with its sampling variance
    refitted: bool = False  # other clusters took the place of the old ones
    reweighted: bool = False  # counts weigh differently from the next slice on
