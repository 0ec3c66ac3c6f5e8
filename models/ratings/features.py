"""The dense features of a ranking: those that every pair of a user and an item has.

An item's *traits* and a user's *taste* give them as one product, taste·traits, so a whole catalogue is
scored by one matrix product.
"""

import numpy as np

from ..arrays import Records
from ..compiled import kernel
from ..vectors import RANK, add_to, dot, prefetch
from .arrays import Numbers, Record, Singles
from .block import RECALL
from .clock import HORIZONS
from .profiles import FACTORS

# Columns of the traits, after the item's direction.
FIRST_FACTOR = RANK
BIAS, FAME, FIRST_HEAT = range(RANK + FACTORS, RANK + FACTORS + 3)
TRAITS = FIRST_HEAT + HORIZONS

LATELY, ALWAYS, APPROVED, APPEAL, USERS, FIRST_POPULARITY = range(6)
DENSE = FIRST_POPULARITY + HORIZONS

RECENCY = 0.8  # what each of a user's items counts for, to the next newer one
TASTE_PRIOR = 1.0  # added to a taste's squared length, so that a short history says less
DIRECTION_PRIOR = 2.0  # users' worth of doubt in an item's direction
COLD = 0.1  # added to a popularity before its logarithm
AHEAD = 8  # items


@kernel
def describe(items: Records, directions: Singles, clock: Record, numbers: Numbers) -> Singles:
    traits = np.zeros((len(numbers), TRAITS), np.float32)
    for row, number in enumerate(numbers):
        coming = numbers[min(row + AHEAD, len(numbers) - 1)]
        prefetch(items, coming)
        prefetch(directions, coming)
        item = items[number]
        if number < len(directions):
            add_to(traits[row], item.count / (item.count + DIRECTION_PRIOR), directions[number])
        for f in range(FACTORS):
            traits[row, FIRST_FACTOR + f] = item.factors[f]
        traits[row, BIAS] = item.bias
        traits[row, FAME] = np.log(np.float32(1 + item.count))
        for horizon in range(HORIZONS):
            heat = np.exp2(np.float32(item.heat[horizon] - clock.age[horizon]))
            traits[row, FIRST_HEAT + horizon] = np.log(np.float32(COLD + heat))
    return traits


@kernel
def taste_of(user: Record, entries: Records, directions: Singles) -> Singles:
    taste = np.zeros((DENSE, TRAITS), np.float32)
    recency = np.float32(1)
    for at in range(len(entries) - 1, max(len(entries) - RECALL, 0) - 1, -1):
        item, interest, residual = entries[at].item, entries[at].interest, entries[at].residual
        if item < len(directions):
            add_to(taste[LATELY], recency * interest, directions[item])
            add_to(taste[ALWAYS], interest, directions[item])
            add_to(taste[APPROVED], residual, directions[item])
        recency *= np.float32(RECENCY)
    for feature in (LATELY, ALWAYS, APPROVED):
        length = np.sqrt(TASTE_PRIOR + dot(taste[feature], taste[feature]))
        for k in range(RANK):
            taste[feature, k] /= length
    for f in range(FACTORS):
        taste[APPEAL, FIRST_FACTOR + f] = user.factors[f]
    taste[APPEAL, BIAS], taste[APPEAL, FAME] = 1 + user.gain, user.conformity
    taste[USERS, FAME] = 1
    for horizon in range(HORIZONS):
        taste[FIRST_POPULARITY + horizon, FIRST_HEAT + horizon] = 1
    return taste


@kernel
def combine(traits: Singles, taste: Singles, sparse: Singles) -> Singles:
    """[traits·tasteᵀ, sparse], with no work on the parts of a taste that are always zero."""
    features = np.empty((len(traits), DENSE + sparse.shape[1]), np.float32)
    for row in range(len(traits)):
        for feature in range(APPEAL):
            features[row, feature] = dot(traits[row], taste[feature])
        appeal = np.float32(0)
        for trait in range(FIRST_FACTOR, FIRST_HEAT):
            appeal += traits[row, trait] * taste[APPEAL, trait]
        features[row, APPEAL] = appeal
        for feature in range(USERS, DENSE):
            features[row, feature] = traits[row, FAME + feature - USERS]
        for feature in range(sparse.shape[1]):
            features[row, DENSE + feature] = sparse[row, feature]
    return features
