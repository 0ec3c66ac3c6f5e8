"""What a ranking knows about a user and an item.

An item's *traits* and a user's *taste* give the dense features as one product, taste·traits, so a whole
catalogue is scored by one matrix product. The sparse features are *leads*: items that other users took just
before or after this user's latest ones, and the user's own items. Leads need no revision of the item
space, so they follow a new item from its second user.
"""

import numpy as np

from ..arrays import Records
from ..compiled import inlined, kernel
from .arrays import NONE, Numbers, Record, Singles
from .clock import HORIZONS
from .history import Index
from .profiles import FACTORS
from .space import RANK, RECALL

# Columns of the traits, after the item's direction.
FIRST_FACTOR = RANK
BIAS, FAME, FIRST_HEAT = range(RANK + FACTORS, RANK + FACTORS + 3)
TRAITS = FIRST_HEAT + HORIZONS

LATELY, ALWAYS, APPROVED, APPEAL, USERS, FIRST_POPULARITY = range(6)
DENSE = FIRST_POPULARITY + HORIZONS
COMPANY, OWN, OWN_LATELY = range(SPARSE := 3)

RECENCY = 0.8  # what each of a user's items counts for, to the next newer one
SEEDS = 6  # latest items whose other users are followed
PEERS = 24  # latest users of each
REACH = 4  # items to each side in a peer's history
SEARCH = 256  # how far back in it the seed is looked for
COMPANY_UNIT = 0.3
COLD = 0.1  # added to a popularity before its logarithm
BARRED = -1


@kernel
def describe(items: Records, directions: Singles, clock: Record, numbers: Numbers) -> Singles:
    traits = np.zeros((len(numbers), TRAITS), np.float32)
    for row, number in enumerate(numbers):
        item = items[number]
        if number < len(directions):
            for k in range(RANK):
                traits[row, k] = directions[number, k]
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
            for k in range(RANK):
                taste[LATELY, k] += recency * interest * directions[item, k]
                taste[ALWAYS, k] += interest * directions[item, k]
                taste[APPROVED, k] += residual * directions[item, k]
        recency *= np.float32(RECENCY)
    for feature in (LATELY, ALWAYS, APPROVED):
        squares = 1.0
        for k in range(RANK):
            squares += taste[feature, k] ** 2
        for k in range(RANK):
            taste[feature, k] /= np.sqrt(squares)
    for f in range(FACTORS):
        taste[APPEAL, FIRST_FACTOR + f] = user.factors[f]
    taste[APPEAL, BIAS], taste[APPEAL, FAME] = 1 + user.gain, user.conformity
    taste[USERS, FAME] = 1
    for horizon in range(HORIZONS):
        taste[FIRST_POPULARITY + horizon, FIRST_HEAT + horizon] = 1
    return taste


@kernel
def gather(
    history: Index, items: Records, user: int, entries: Records, others: Numbers, rows: Numbers
) -> tuple[Numbers, Singles]:
    """The leads and then `others`, each once and if it may be recommended, with their sparse features.

    `rows` is scratch space, a zero for each item, and is left as it was found.
    """
    most = RECALL + SEEDS * PEERS * 2 * REACH + len(others)
    found, sparse, count = np.empty(most, np.int32), np.zeros((most + 1, SPARSE), np.float32), 0
    for entry in entries:
        if entry.excluded:
            rows[entry.item] = BARRED

    recency = 1.0
    for back in range(min(len(entries), RECALL)):
        entry = entries[len(entries) - 1 - back]
        row, count = _row(entry.item, rows, found, count)
        sparse[row, OWN], sparse[row, OWN_LATELY] = entry.interest, recency
        slot, peers = history.newest[entry.item], 0
        while back < SEEDS and entry.interest > 0 and slot != NONE and peers < PEERS:
            peer = history.pairs[slot].user
            slot, peers = history.links[slot].older, peers + 1
            run = history.runs[peer]
            first, last = run.start, run.start + run.length - 1
            seed = last
            while history.entries[seed].item != entry.item and last - seed < SEARCH:
                seed -= 1
            if peer == user or history.entries[seed].item != entry.item or not history.entries[seed].interest:
                continue
            for at in range(max(first, seed - REACH), min(last, seed + REACH) + 1):
                if at != seed and history.entries[at].interest:
                    row, count = _row(history.entries[at].item, rows, found, count)
                    sparse[row, COMPANY] += recency / np.sqrt(abs(at - seed))
        recency *= RECENCY
    for item in others:
        _, count = _row(item, rows, found, count)

    for entry in entries:
        rows[entry.item] = 0
    kept = 0
    for at in range(count):
        item = found[at]
        rows[item] = 0
        if items[item].known and not items[item].hidden:
            found[kept] = item
            sparse[kept, COMPANY] = np.log(np.float32(1 + sparse[at + 1, COMPANY] / COMPANY_UNIT))
            sparse[kept, OWN], sparse[kept, OWN_LATELY] = sparse[at + 1, OWN], sparse[at + 1, OWN_LATELY]
            kept += 1
    return found[:kept], sparse[:kept]


@inlined
def _row(item: int, rows: Numbers, found: Numbers, count: int) -> tuple[int, int]:
    """An item's row, counted from 1, and how many are now in use. Row 0 takes what is barred."""
    if rows[item] == 0:
        found[count] = item
        count += 1
        rows[item] = count
    return max(rows[item], 0), count
