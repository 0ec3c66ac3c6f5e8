"""Where items lie, by who uses them: the S and V of a thin SVD of the user × item matrix Y.

A block of events adds a sparse D to Y, and Brand's revision (Polezhaeva, eq. 1 to 3) follows it in the basis
of V and a few new directions. The left factor is never stored, because U·S = Y·V can be summed from a
user's history. With P those rows for the block's users, and γ the fading,

    (Y + D)ᵀ(Y + D) ≈ γ·V·S²·Vᵀ + V·PᵀD + DᵀP·Vᵀ + DᵀD

and the new V and S² are the leading eigenvectors and eigenvalues of that.

As in eq. 4, the rotation that a revision gives to every row is stored apart from the rows. A stored row is
in the basis of the epoch, or revision, in which its item was last used.
"""

import numpy as np
from scipy import linalg

from ..arrays import Floats, Integers, Records
from ..compiled import inlined, kernel
from ..stateful import Rows, Shelf, Stateful
from .arrays import NONE, Numbers, Record, Singles
from .history import Index

RANK = 32
PROBES = 8  # random directions tried in each revision, beyond those that the basis lacks
EPOCHS = 32  # a row this old is brought up to date, so that few rotations are kept
RECALL = 128  # how many of a user's latest items speak for them
NEIGHBOUR_PRIOR = 3.0  # squared cosines' worth of belief that a user has no residual
NEGLIGIBLE = 1e-5  # of an eigenvalue to the largest: rounding in 32 bits

ROW = np.dtype([("epoch", "i4"), ("vector", "f4", RANK)])
CELL = np.dtype([("user", "i4"), ("item", "i4"), ("change", "f4")])


class ItemSpace(Stateful):
    def __init__(self) -> None:
        self.rows = Rows(ROW)  # of V
        self.rotations: Shelf[int, Singles] = Shelf()  # from each epoch to the next
        self.epoch = 0
        self.energies = np.zeros(RANK)  # S²
        self.block = Rows(CELL, page=128)  # D
        self.forgotten = Rows(np.dtype((np.float64, RANK)), page=RANK)  # what deletions take from S²
        self.restored()

    def restored(self) -> None:
        """Rotate every row into the present basis."""
        epochs, stored = self.rows.data["epoch"], self.rows.data["vector"]
        ages = (self.epoch - epochs).astype(np.uint8)
        order = np.argsort(ages, kind="stable")
        ends = np.cumsum(np.bincount(ages)).tolist()
        self._basis = np.empty((len(epochs), RANK), np.float32)
        rotation = np.eye(RANK, dtype=np.float32)
        for age, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            if age:
                rotation = self.rotations[self.epoch - age] @ rotation
            self._basis[order[start:end]] = stored[order[start:end]] @ rotation
        self._directions = _directions(self._basis, (self.energies**0.25).astype(np.float32))

    @property
    def directions(self) -> Singles:
        """The rows of V·√S at unit length. Items that are newer than the last revision have none."""
        return self._directions

    def revise(self, history: Index, items: int, fading: float) -> None:
        """Take in the block. Item numbers are below `items`."""
        cells = self.block.data[self.block.data["change"] != 0]
        cells = cells[np.argsort(cells["user"], kind="stable")]
        used, columns = np.unique(cells["item"], return_inverse=True)
        basis = np.zeros((items, RANK), np.float32)
        basis[: len(self._basis)] = self._basis
        kept = np.diag(fading * self.energies)
        if len(self.forgotten):
            kept -= fading * self.forgotten.data
        old = basis[used]

        # DᵀP and DᵀD·V are what the block does to V, so their sum holds the new directions that matter.
        probes = PROBES + int((self.energies == 0).sum())
        noise = np.random.default_rng(self.epoch).random((len(used), probes), np.float32) - np.float32(0.5)
        crossed = _cross(history, cells, columns, basis, len(used))
        new = _co_occur(cells, columns, np.hstack([old, noise]))
        new[:, :RANK] += crossed
        new /= np.sqrt(np.einsum("ij,ij->j", new, new)) + np.float32(1e-20)

        span = np.hstack([old, new])
        gram = (span.T @ span).astype(float)
        gram[:RANK, :RANK] = basis.T @ basis
        mixed = gram[:, :RANK] @ (crossed.T @ span)
        target = (
            gram[:, :RANK] @ kept @ gram[:RANK] + mixed + mixed.T + span.T @ _co_occur(cells, columns, span)
        )
        self.energies, leading = _leading(target, gram)
        self._store(basis, used, new, leading.astype(np.float32))

    def _store(self, basis: Singles, used: Numbers, new: Singles, leading: Singles) -> None:
        rotation = self.rotations[self.epoch] = leading[:RANK].copy()
        self.epoch += 1
        known = len(self.rows)
        self.rows.grow(len(basis))
        epochs, vectors = self.rows.data["epoch"], self.rows.data["vector"]
        stale = np.flatnonzero(epochs[:known] <= self.epoch - EPOCHS)
        vectors[stale] = basis[stale] @ rotation
        vectors[used] = basis[used] @ rotation + new @ leading[RANK:]
        for rows in (stale, used, slice(known, None)):
            epochs[rows], self.rows.touched[rows] = self.epoch, True
        self.rotations.pop(self.epoch - EPOCHS, None)
        self.block.resize(0)
        self.forgotten.resize(0)
        self.restored()

    def forget(self, user: int, item: int, entries: Records, fading: float) -> None:
        """Take out a user, an item or one pair, as far as a truncated SVD can. `entries` are the user's."""
        cells = self.block.data
        pending = ((cells["user"] == user) | (user == NONE)) & ((cells["item"] == item) | (item == NONE))
        if user != NONE:
            self._downdate(entries[-RECALL:], cells[cells["user"] == user], item, fading)
        elif item < len(self.rows):
            self.rows.data["vector"][item] = self._basis[item] = self._directions[item] = 0
            self.rows.touched[item] = True
        self.block.reset(np.flatnonzero(pending))

    def _downdate(self, entries: Records, pending: Records, item: int, fading: float) -> None:
        items = np.concatenate([entries["item"], pending["item"]])
        settled = np.concatenate([entries["interest"], -pending["change"]])
        placed = (items < len(self._basis)) & np.isin(items, entries["item"])
        items, parts = items[placed], settled[placed, None] * self._basis[items[placed]]
        before, after = parts.sum(0), parts[(items != item) & (item != NONE)].sum(0)
        self.forgotten.grow(RANK)
        self.forgotten.data += fading * (np.outer(before, before) - np.outer(after, after))
        self.forgotten.touched[:] = True


def _leading(target: Floats, gram: Floats) -> tuple[Floats, Floats]:
    """The largest eigenvalues of Zᵀ·C·Z, and their vectors, for a Z with this Gram matrix."""
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=100 * NEGLIGIBLE, lower=True)
    energies, leading = np.zeros(RANK), np.zeros((len(gram), RANK))
    if rank:
        independent = order[:rank] - 1
        whiten = np.tril(linalg.lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
        values, vectors = np.linalg.eigh(whiten @ target[np.ix_(independent, independent)] @ whiten.T)
        kept = min(RANK, int((values > NEGLIGIBLE * max(values[-1], 1e-3)).sum()))
        energies[:kept] = values[::-1][:kept]
        leading[independent, :kept] = whiten.T @ vectors[:, ::-1][:, :kept]
    return energies, leading


@kernel
def _directions(basis: Singles, scales: Singles) -> Singles:
    directions = np.empty_like(basis)
    for item in range(len(basis)):
        squares = np.float32(0)
        for k in range(RANK):
            squares += (basis[item, k] * scales[k]) ** 2
        shrink = np.float32(1) / (np.sqrt(squares) + np.float32(1e-6))
        for k in range(RANK):
            directions[item, k] = basis[item, k] * scales[k] * shrink
    return directions


@inlined
def _end_of_user(cells: Records, start: int) -> int:
    end = start + 1
    while end < len(cells) and cells[end].user == cells[start].user:
        end += 1
    return end


@kernel
def _cross(history: Index, cells: Records, columns: Integers, basis: Singles, used: int) -> Singles:
    """DᵀP. Histories already hold the block, so it is taken off again."""
    crossed, place = np.zeros((used, RANK), np.float32), np.empty(RANK, np.float32)
    start = 0
    while start < len(cells):
        end = _end_of_user(cells, start)
        run = history.runs[cells[start].user]
        place[:] = 0
        for at in range(max(0, run.length - RECALL - (end - start)), run.length):
            entry = history.entries[run.start + at]
            item, interest = entry.item, entry.interest
            for k in range(RANK):
                place[k] += interest * basis[item, k]
        for at in range(start, end):
            item, change = cells[at].item, cells[at].change
            for k in range(RANK):
                place[k] -= change * basis[item, k]
        for at in range(start, end):
            column, change = columns[at], cells[at].change
            for k in range(RANK):
                crossed[column, k] += change * place[k]
        start = end
    return crossed


@kernel
def _co_occur(cells: Records, columns: Integers, vectors: Singles) -> Singles:
    """DᵀD·vectors."""
    result, place = np.zeros_like(vectors), np.empty(vectors.shape[1], np.float32)
    start = 0
    while start < len(cells):
        end = _end_of_user(cells, start)
        place[:] = 0
        for at in range(start, end):
            column, change = columns[at], cells[at].change
            for k in range(len(place)):
                place[k] += change * vectors[column, k]
        for at in range(start, end):
            column, change = columns[at], cells[at].change
            for k in range(len(place)):
                result[column, k] += change * place[k]
        start = end
    return result


@inlined
def cosine(directions: Singles, one: int, other: int) -> float:
    total = np.float32(0)
    for k in range(RANK):
        total += directions[one, k] * directions[other, k]
    return total  # type: ignore[return-value]


@inlined
def neighbours_residual(directions: Singles, entries: Records, run: Record, item: int) -> float:
    """The user's mean residual on their other items, each weighted by its squared cosine to this one."""
    total, weights = 0.0, NEIGHBOUR_PRIOR
    if 0 <= item < len(directions):
        for at in range(run.start + max(0, run.length - RECALL), run.start + run.length):
            other = entries[at].item
            if other < len(directions) and other != item:
                weight = max(cosine(directions, item, other), 0.0) ** 2
                total += weight * entries[at].residual
                weights += weight
    return total / weights
