"""Building one shard of a new set from the shards of an old one.

Users and their ratings move whole. Counts of users are summed afresh from every old shard's ratings, so they
are exact even if reports were on their way. Each item's terms come from the old shard that was surest of
them, and all that is not about one user or item from the busiest.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Integers, Records
from .arrays import NONE

if TYPE_CHECKING:
    from .model import RatingModel


def adopt(
    new: "RatingModel", old: "RatingModel", users: Integers, new_users: Integers, new_items: Integers
) -> None:
    if len(old.users) < users.max(initial=NONE) + 1:
        raise ValueError("name only users that the old model has a row for")
    user_here, item_here = np.full(len(old.users) + 1, NONE), np.full(len(old.items) + 1, NONE)
    user_here[users] = new_users  # the last place in each is what NONE reads
    item_here[: min(len(new_items), len(old.items))] = new_items[: len(old.items)]
    new.reserve(int(new_users.max(initial=NONE)) + 1, int(item_here.max()) + 1)
    new.tally["items_seen"] = max(new.items_seen, int(item_here[: old.items_seen].max(initial=NONE)) + 1)
    if old.events > new.events or not new.space.epoch:
        _follow(new, old, item_here)
    _take_items(new, old, item_here)

    new.users.data[new_users], new.users.touched[new_users] = old.users.data[users], True
    pairs = old.history.pairs.data
    new.history.extend(_moved(pairs[pairs["user"] != NONE], user_here, item_here))
    new.reserve(len(new.users), len(new.items))
    cells = old.space.block.data
    new.space.block.append(_moved(cells[cells["change"] != 0], user_here, item_here))
    new.block_size = max(new.block_size, len(new.space.block) + 1)
    new.tally["pairs_elsewhere"] = int(new.items.data["count"].sum()) - len(new.history.pairs)


def _moved(records: Records, user_here: Integers, item_here: Integers) -> Records:
    """Those whose user and item are both here, under their numbers here."""
    moved: Records = records[(user_here[records["user"]] != NONE) & (item_here[records["item"]] != NONE)]
    moved["user"], moved["item"] = user_here[moved["user"]], item_here[moved["item"]]
    return moved


def _follow(new: "RatingModel", old: "RatingModel", item_here: Integers) -> None:
    """Take the old shard's clock, item space and shared weights."""
    new.items.data["heat"] += old.clock["age"] - new.clock["age"]
    new.items.touched[:] = True
    new.shared, new.levels, new.clock = old.shared.copy(), old.levels.copy(), old.clock.copy()
    new.clock["last_user"] = NONE
    new.revised_at, new.exchange.began_at = old.revised_at, old.clock["age"][0].copy()
    new.space.copy_from(old.space, item_here[: len(old.space.rows)])
    new.amounts.copy_from(old.amounts)
    new.blends = old.blends.copy()


def _take_items(new: "RatingModel", old: "RatingModel", item_here: Integers) -> None:
    known = np.flatnonzero(old.items.data["known"] & (item_here[:-1] != NONE))
    here, pairs = item_here[known], old.history.pairs.data
    theirs, ours = old.items.data[known], new.items.data[here]
    surer = theirs["factor_variances"].sum(1) < ours["factor_variances"].sum(1)
    rows = np.where(surer | ~ours["known"], theirs, ours)
    counts = np.bincount(pairs["item"][pairs["user"] != NONE], minlength=len(old.items))
    rows["count"] = ours["count"] + counts[known]
    rows["heat"] = np.maximum(ours["heat"], theirs["heat"] + (new.clock["age"] - old.clock["age"]))
    rows["hidden"] = np.where(ours["known"], ours["hidden"], theirs["hidden"])
    new.items.data[here], new.items.touched[here] = rows, True
