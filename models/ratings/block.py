"""A block of events as a sparse user × item matrix D, and the products with it that a revision needs."""

from typing import NamedTuple

import numpy as np

from ..arrays import Integers, Records
from ..compiled import kernel
from ..vectors import RANK, add_to, prefetch
from .arrays import Numbers, Singles
from .history import Index

RECALL = 128  # how many of a user's latest items speak for them
AHEAD = 6  # users

CELL = np.dtype([("user", "i4"), ("item", "i4"), ("change", "f4")])


class Block(NamedTuple):
    """Compressed sparse rows, over only the users and the items that occur."""

    users: Numbers
    items: Numbers
    starts: Numbers
    columns: Numbers
    changes: Singles


def as_matrix(cells: Records, items: int) -> Block:
    places = np.flatnonzero(cells["change"])
    by_user = np.sort(cells["user"][places].astype(np.int64) << 32 | places) & 0xFFFFFFFF
    return _compress(cells, by_user, items)


@kernel
def _compress(cells: Records, by_user: Integers, catalogue: int) -> Block:
    size = len(by_user)
    users, items, starts = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size + 1, np.int32)
    columns, changes = np.empty(size, np.int32), np.empty(size, np.float32)
    column_of, height, width = np.zeros(catalogue, np.int32), 0, 0
    for place in by_user:
        column_of[cells[place].item] = 1
    for item in range(catalogue):
        if column_of[item]:
            column_of[item], items[width] = width, item
            width += 1
    for at, place in enumerate(by_user):
        cell = cells[place]
        if not height or users[height - 1] != cell.user:
            users[height], starts[height] = cell.user, at
            height += 1
        columns[at], changes[at] = column_of[cell.item], cell.change
    starts[height] = size
    return Block(users[:height], items[:width], starts[: height + 1], columns, changes)


@kernel
def cross(block: Block, history: Index, basis: Singles, noise: Singles) -> tuple[Singles, Singles]:
    """[V, DᵀP + DᵀD·V, DᵀD·(noise − ½)] and DᵀP, on the rows of the block's items.

    Histories already hold the block, so what they sum to is P + D·V.
    """
    probes = noise.shape[1]
    span = np.zeros((len(block.items), 2 * RANK + probes), np.float32)
    crossed = np.zeros((len(block.items), RANK), np.float32)
    for column, item in enumerate(block.items):
        if item < len(basis):
            add_to(span[column], 1, basis[item])
    after, before, probed = (
        np.empty(RANK, np.float32),
        np.empty(RANK, np.float32),
        np.empty(probes, np.float32),
    )
    for row, user in enumerate(block.users):
        start, stop, run = block.starts[row], block.starts[row + 1], history.runs[user]
        after[:], before[:], probed[:] = 0, 0, 0
        coming = history.runs[block.users[min(row + AHEAD, len(block.users) - 1)]]
        for at in range(coming.start, coming.start + min(coming.length, 16), 4):
            prefetch(history.entries, at)
        for at in range(run.start + max(0, run.length - RECALL - (stop - start)), run.start + run.length):
            item, interest = history.entries[at].item, history.entries[at].interest
            if item < len(basis):
                add_to(after, interest, basis[item])
        add_to(before, 1, after)
        for at in range(start, stop):
            column, change = block.columns[at], block.changes[at]
            add_to(before, -change, span[column])
            for k in range(probes):
                probed[k] += change * (noise[column, k] - np.float32(0.5))
        for at in range(start, stop):
            column, change = block.columns[at], block.changes[at]
            add_to(span[column, RANK:], change, after)
            add_to(crossed[column], change, before)
            for k in range(probes):
                span[column, 2 * RANK + k] += change * probed[k]
    return span, crossed


@kernel
def co_occur(block: Block, vectors: Singles) -> Singles:
    """DᵀD·vectors."""
    result, place = np.zeros_like(vectors), np.empty(vectors.shape[1], np.float32)
    for row in range(len(block.users)):
        place[:] = 0
        for at in range(block.starts[row], block.starts[row + 1]):
            column, change = block.columns[at], block.changes[at]
            for k in range(len(place)):
                place[k] += change * vectors[column, k]
        for at in range(block.starts[row], block.starts[row + 1]):
            column, change = block.columns[at], block.changes[at]
            for k in range(len(place)):
                result[column, k] += change * place[k]
    return result
