"""What the numbers in a ratings pipeline mean."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

REAL, IMPLICIT = "real", "implicit"
LARGEST = 1e100  # its square, summed over any stream, is still a number
TOLERANCE = 1e-4  # of a step, so that a rating which was once a 32-bit float still fits
COMMON = ("1:5:1", "0.5:5:0.5", "0:10:1", "-1:1:1")
STRAY_RATINGS, STRAY_SHARE = 10, 0.05


@dataclass(frozen=True)
class Scale:
    """Ratings from `low` to `high` by `step`. With no step, any number in between."""

    low: float = -LARGEST
    high: float = LARGEST
    step: float = 0.0
    implicit: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        if text in (REAL, IMPLICIT):
            return cls(implicit=text == IMPLICIT)
        try:
            low, high, step = map(float, text.split(":"))
            steps = (high - low) / step
            if step > 0 and 1 <= round(steps) <= 1e9 and math.isclose(steps, round(steps)):
                return cls(low, high, step)
        except (ValueError, ArithmeticError):
            pass
        raise ValueError(
            f"{text!r} is not a scale. Write LOW:HIGH:STEP with a whole number of steps (such as 1:5:1), "
            f'"{REAL}" for amounts, or "{IMPLICIT}" for clicks and purchases'
        )

    def __str__(self) -> str:
        if self.step:
            return f"{self.low:.15g}:{self.high:.15g}:{self.step:.15g}"
        return IMPLICIT if self.implicit else REAL

    @property
    def levels(self) -> int:
        """How many different ratings there are, or 0 if there is no end to them."""
        return round((self.high - self.low) / self.step) + 1 if self.step else 0

    def holds(self, ratings: NDArray[np.float64]) -> NDArray[np.bool_]:
        bounded = np.abs(ratings) <= LARGEST
        if not self.step:
            return bounded
        steps = (np.where(bounded, ratings, self.low) - self.low) / self.step
        on_step: NDArray[np.bool_] = np.abs(steps - np.clip(np.rint(steps), 0, self.levels - 1)) <= TOLERANCE
        return bounded & on_step

    def complaint(self, rating: float | None) -> str:
        """Why this scale does not hold a rating, and which one would."""
        if rating is None:
            return f"the event has no rating. If these are clicks or purchases, {_cure(IMPLICIT)}"
        if not abs(rating) <= LARGEST:
            return f"rating {rating:g} is not a number between {-LARGEST:g} and {LARGEST:g}."
        fault = f"between the steps ({self.step:g}) of" if self.low < rating < self.high else "outside"
        return (
            f"rating {rating:.15g} is {fault} the scale {self.low:g} to {self.high:g}. "
            f"If your scale differs, {_cure(suggest_scale(np.array([rating])))}"
        )


def suggest_scale(ratings: NDArray[np.float64]) -> str:
    """The first common scale that holds all these ratings."""
    return next((text for text in COMMON if Scale.parse(text).holds(ratings).all()), REAL)


def other_scale(ratings: NDArray[np.float64], scale: str) -> str | None:
    """The scale that these ratings are on, if more than a few strays are off the given one.

    NaN stands for an event with no rating.
    """
    if scale == IMPLICIT:
        return None
    strays = max(STRAY_RATINGS, STRAY_SHARE * len(ratings))
    unrated = np.isnan(ratings)
    if len(ratings) and unrated.all():
        return IMPLICIT
    ratings = ratings[~unrated]
    fits = (text for text in (scale, *COMMON) if (~Scale.parse(text).holds(ratings)).sum() <= strays)
    found = next(fits, REAL)
    return None if found == scale else found


def _cure(scale: str) -> str:
    return f'set scale = "{scale}" or pass --scale {scale}.'
