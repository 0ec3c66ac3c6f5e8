"""The sparse features of a ranking: the user's own items, and the company that their latest ones keep.

An item's company is what its latest users took just before and just after it. That is read straight from
the history, so it follows a new item from its first few users, with no wait for the item space. The
feature is its lift: ln(1 + company / what popularity alone would give).
"""

import numpy as np

from ..arrays import Flags, Records
from ..compiled import kernel, uncounted
from ..vectors import prefetch
from .arrays import NONE, Numbers, Singles
from .block import RECALL
from .history import Index

COMPANY, OWN, OWN_LATELY = range(SPARSE := 3)

SEEDS = 6  # latest items whose company is looked up
SEED_RECENCY = 0.85  # what each counts for, to the next newer one
PEERS = 64  # latest users of each
REACH = 6  # items to each side in a peer's history
NEARNESS = np.append(0, np.arange(1, REACH + 1) ** -0.5).astype(np.float32)  # by distance
SEARCH = 400  # how far back in it the seed is looked for
COMPANY_UNIT = 0.5  # added to the company expected by chance
LEAST_COMPANY = 1.0  # that makes an item a lead: more than one sighting
BARRED = -1
FAINT, ASKED, SURE = range(3)


@kernel
def gather(
    history: Index,
    items: Records,
    pairs: int,
    user: int,
    entries: Records,
    others: Numbers,
    sure: int,
    rows: Numbers,
) -> tuple[Numbers, Singles, Flags]:
    """The leads and then `others`, each once and if it may be recommended, with their sparse features.

    Also marks those that are leads or among the first `sure` of the others. `rows` is scratch space, a
    zero for each item, and is left as it was found. `pairs` is how many the items' counts are out of.
    """
    most = RECALL + SEEDS * PEERS * 2 * REACH + len(others)
    found, sparse, count = np.empty(most, np.int32), np.zeros((most + 1, SPARSE), np.float32), 0
    standing = np.zeros(most + 1, np.int8)
    for entry in entries:
        if entry.excluded:
            rows[entry.item] = BARRED
    for back in range(min(len(entries), RECALL)):
        entry = entries[len(entries) - 1 - back]
        if not entry.excluded:
            row, count = _row(entry.item, rows, found, count)
            sparse[row, OWN], sparse[row, OWN_LATELY] = entry.interest, SEED_RECENCY**back

    peers, theirs = _peers(history, entries), history.entries
    for back in range(len(peers)):
        seed, recency = entries[len(entries) - 1 - back].item, np.float32(SEED_RECENCY**back)
        for peer in peers[back]:
            if peer == NONE:
                break
            if peer == user:
                continue
            first = history.runs[peer].start
            place = last = first + history.runs[peer].length - 1
            while theirs[place].item != seed and last - place < SEARCH:
                place -= 1
            if theirs[place].item == seed and theirs[place].interest:
                for at in range(max(first, place - REACH), min(last, place + REACH) + 1):
                    if at != place and theirs[at].interest:
                        row, count = _row(theirs[at].item, rows, found, count)
                        sparse[row, COMPANY] += recency * NEARNESS[abs(at - place)]
    total = 0.0
    for row in range(1, count + 1):
        total += sparse[row, COMPANY]
        standing[row] = SURE if sparse[row, COMPANY] > LEAST_COMPANY or sparse[row, OWN_LATELY] else FAINT
    for at, item in enumerate(others):
        row, count = _row(item, rows, found, count)
        standing[row] = max(standing[row], SURE if at < sure else ASKED)

    for entry in entries:
        rows[entry.item] = 0
    kept, certain = 0, np.empty(count, np.bool_)
    for row in range(1, count + 1):
        item = found[row - 1]
        rows[item] = 0
        if standing[row] != FAINT and items[item].known and not items[item].hidden:
            by_chance = total * items[item].count / max(pairs, 1)
            found[kept], certain[kept] = item, standing[row] == SURE
            sparse[kept, COMPANY] = np.log(np.float32(1 + sparse[row, COMPANY] / (COMPANY_UNIT + by_chance)))
            sparse[kept, OWN], sparse[kept, OWN_LATELY] = sparse[row, OWN], sparse[row, OWN_LATELY]
            kept += 1
    return found[:kept], sparse[:kept], certain[:kept]


@kernel
def _peers(history: Index, entries: Records) -> Numbers:
    """The latest users of each seed, newest seed first. The chains are walked abreast, to overlap waits."""
    seeds = min(len(entries), SEEDS)
    peers, slots = np.full((seeds, PEERS), NONE, np.int32), np.empty(seeds, np.int32)
    for back in range(seeds):
        entry = entries[len(entries) - 1 - back]
        slots[back] = history.newest[entry.item] if entry.interest else NONE
    for depth in range(PEERS):
        for back in range(seeds):
            if slots[back] != NONE:
                peers[back, depth] = history.pairs[slots[back]].user
                slots[back] = history.links[slots[back]].older
                prefetch(history.runs, peers[back, depth])
    for peer in peers.ravel():
        if peer != NONE:
            run = history.runs[peer]
            for at in range(max(0, run.length - 20), run.length + 3, 4):
                prefetch(history.entries, run.start + at)
    return peers


@uncounted
def _row(item: int, rows: Numbers, found: Numbers, count: int) -> tuple[int, int]:
    """An item's row, counted from 1, and how many are now in use. Row 0 takes what is barred."""
    if rows[item] == 0:
        found[count] = item
        count += 1
        rows[item] = count
    return max(rows[item], 0), count
