"""Where items lie, by who uses them: the S and V of a thin SVD of the user × item matrix Y.

A block of events adds a sparse D to Y, and Brand's revision (Polezhaeva, eq. 1 to 3) follows it in the basis
of V and a few new directions. The left factor is never stored, because U·S = Y·V can be summed from a
user's history. With P those rows for the block's users, and γ the fading,

    (Y + D)ᵀ(Y + D) ≈ γ·V·S²·Vᵀ + V·PᵀD + DᵀP·Vᵀ + DᵀD

and the new V and S² are the leading eigenvectors and eigenvalues of that.

As in eq. 4, the rotation that a revision gives to every row is stored apart from the rows. A stored row is
in the basis of the epoch, or revision, in which its item was last used.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Flags, Floats, Integers, Records
from ..compiled import kernel
from ..stateful import Rows, Shelf, Stateful
from ..vectors import RANK, add_to, dot, multiply
from .arrays import NONE, Numbers, Singles
from .block import CELL, RECALL, as_matrix, co_occur, cross
from .history import Index

PROBES = 8  # random directions tried in each revision, beyond those that the basis lacks
EPOCHS = 32  # a row this old is brought up to date, so that few rotations are kept
ANCHORS = 256  # items by which one shard's basis is laid on another's
LOSSES = 3  # directions in which other shards hear of a round's deletions
ROWS_IN_CACHE = 2048
NEGLIGIBLE = 1e-5  # of an eigenvalue to the largest: rounding in 32 bits

ROW = np.dtype([("epoch", "i4"), ("vector", "f4", RANK)])


class Trace(NamedTuple):
    """What one block did to YᵀY, as far as its revision's V can see: ΔYᵀY·V ≈ V·within + uses."""

    items: Numbers
    uses: Singles  # on those items' rows: for each, the sum of its new users' places
    within: Singles
    anchors: Numbers  # a few items
    bearings: Singles  # and their rows of V


class ItemSpace(Stateful):
    def __init__(self) -> None:
        self.rows = Rows(ROW, page=4)  # of V
        self.rotations: Shelf[int, Singles] = Shelf()  # from each epoch to the next
        self.epoch = 0
        self.energies = np.zeros(RANK)  # S²
        self.block = Rows(CELL, page=128)  # D
        self.forgotten = Rows(np.dtype((np.float64, RANK)), page=RANK)  # what deletions take from S²
        self._room = _aligned(0), _aligned(0)  # for the basis and the directions
        self.restored()

    def restored(self) -> None:
        """Rotate every row into the present basis."""
        by_age = [np.eye(RANK, dtype=np.float32)]
        for age in range(1, len(self.rotations) + 1):
            by_age.append(self.rotations[self.epoch - age] @ by_age[-1])
        if (items := len(self.rows)) > len(self._room[0]):
            self._room = _aligned(2 * items), _aligned(2 * items)
        self._basis, self._directions = (matrix[:items] for matrix in self._room)
        scales = (self.energies**0.25).astype(np.float32)
        _rotate(self.rows.data, self.epoch, np.array(by_age), scales, self._basis, self._directions)

    @property
    def directions(self) -> Singles:
        """The rows of V·√S at unit length. Items that are newer than the last revision have none."""
        return self._directions

    def revise(self, history: Index, items: int, fading: float) -> Callable[[], Trace]:
        """Take in the block. Item numbers are below `items`. Call the result for the block's trace."""
        block, basis = as_matrix(self.block.data, items), self._basis
        kept = np.diag(fading * self.energies)
        if len(self.forgotten):
            kept -= fading * self.forgotten.data

        # Z is the basis beside the new directions, on the rows of the block's items. DᵀP + DᵀD·V is what
        # the block does to V, so that holds the new directions that matter most.
        probes = PROBES + int((self.energies == 0).sum())
        noise = np.random.default_rng(self.epoch).random((len(block.items), probes), np.float32)
        span, crossed = cross(block, history, basis, noise)
        gram = (span.T @ span).astype(float)
        gram[:RANK, :RANK] = basis.T @ basis
        earlier, together = crossed.T @ span, co_occur(block, span)
        mixed = gram[:, :RANK] @ earlier
        target = gram[:, :RANK] @ kept @ gram[:RANK] + mixed + mixed.T + span.T @ together
        self.energies, leading = _leading(target, gram)
        self._store(items, block.items, span @ leading, leading[:RANK].copy())
        self.block.resize(0)
        self.forgotten.resize(0)

        def trace() -> Trace:
            turn = (gram[:RANK] @ leading).astype(np.float32)
            uses = crossed @ turn + together @ leading
            anchors = self._anchors() if len(block.items) else block.items
            return Trace(block.items, uses, turn.T @ earlier @ leading, anchors, self._basis[anchors])

        return trace

    def _anchors(self) -> Numbers:
        """The items with the longest rows of V, which show best how it lies to another shard's."""
        lengths = np.einsum("ij,ij->i", self._basis, self._basis)
        anchors = (
            np.argpartition(lengths, -ANCHORS)[-ANCHORS:] if len(lengths) > ANCHORS else lengths.argsort()
        )
        return np.sort(anchors[lengths[anchors] > 0]).astype(np.int32)

    def losses(self, items: Numbers) -> Singles:
        """These items' rows of an L such that L·Lᵀ is most of what deletions are about to take from YᵀY."""
        if not len(self.forgotten):
            return np.zeros((len(items), LOSSES), np.float32)
        return _rows_of(self._basis, items) @ _root(self.forgotten.data)[:, -LOSSES:].astype(np.float32)

    def lost_by(self, items: Numbers, losses: Singles) -> Floats:
        """What another shard's `losses` take from S² here."""
        seen: Floats = (losses.T @ _rows_of(self._basis, items)).astype(float)
        return seen.T @ seen

    def absorb(self, traces: Sequence[Trace], items: Numbers, fading: float, lost: Floats) -> None:
        """Take in other shards' blocks. `items` are those of them all, in order.

        Each trace is turned by the rotation that best lays its anchors on these. Their sum with V·S² is then
        YᵀY·V, and the thin SVD of that is the new V and S²: one step of subspace iteration.
        """
        basis, kept = self._basis, np.diag(self.energies)
        if lost.any():
            kept = (root := _root(kept - fading * lost)) @ root.T
        overlaps = np.array([trace.bearings.T @ _rows_of(basis, trace.anchors) for trace in traces], float)
        within = kept + fading * (overlaps.mT @ [trace.within for trace in traces] @ overlaps).sum(0)
        product = np.zeros((max(len(basis), int(items[-1]) + 1), RANK), np.float32)
        everything = np.arange(len(basis), dtype=np.int32)
        _add_turned(product, everything, basis, within.astype(np.float32))
        left, _, right = np.linalg.svd(overlaps)
        for trace, turn in zip(traces, (fading * left @ right).astype(np.float32), strict=True):
            _add_turned(product, trace.items, trace.uses, turn)
        gram = np.zeros((RANK, RANK))
        for start in range(0, len(product), ROWS_IN_CACHE):
            exact = product[start : start + ROWS_IN_CACHE].astype(float)  # squaring needs twice the digits
            gram += exact.T @ exact
        squares, vectors = (part[..., ::-1] for part in np.linalg.eigh(gram))
        values = np.sqrt(np.maximum(squares, 0))
        self.energies = np.where(values > NEGLIGIBLE * max(values[0], 1e-3), values, 0)
        whiten = vectors / np.where(self.energies, self.energies, np.inf)
        rotation = (within @ whiten).astype(np.float32)
        self._store(len(product), items, _rows_of(product, items) @ whiten.astype(np.float32), rotation)

    def copy_from(self, other: "ItemSpace", numbers: Integers) -> None:
        """Become the other space, but for its block. `numbers` are its items' here, or NONE."""
        self.epoch, self.energies = other.epoch, other.energies.copy()
        self.forgotten.resize(0)
        self.forgotten.append(other.forgotten.data)
        self.rows.resize(0)
        self.rows.resize(int(numbers.max(initial=NONE)) + 1)
        self.rows.data["epoch"] = self.epoch
        self.rows.data["vector"][numbers[numbers != NONE]] = other._basis[numbers != NONE]
        self.restored()

    def _store(self, items: int, used: Numbers, revised: Singles, rotation: Singles) -> None:
        self.rotations[self.epoch] = rotation
        self.epoch += 1
        self.rotations.pop(self.epoch - EPOCHS, None)
        known = len(self.rows)
        self.rows.grow(items)
        epochs = self.rows.data["epoch"]
        epochs[known:] = self.epoch
        stale = np.flatnonzero(epochs <= self.epoch - EPOCHS).astype(np.int32)
        for changed, vectors in ((stale, self._basis[stale] @ rotation), (used, revised)):
            _write_rows(self.rows.data, self.rows.touched, changed, vectors, self.epoch)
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


def _leading(target: Floats, gram: Floats) -> tuple[Floats, Singles]:
    """The largest eigenvalues of a matrix C, and their vectors as mixtures of Z, from Zᵀ·C·Z and Zᵀ·Z."""
    lengths = np.sqrt(gram.diagonal()) + 1e-12
    factor, order, rank, _ = linalg.lapack.dpstrf(
        gram / np.outer(lengths, lengths), tol=100 * NEGLIGIBLE, lower=True
    )
    energies, leading = np.zeros(RANK), np.zeros((len(gram), RANK), np.float32)
    if rank:
        independent = order[:rank] - 1
        whiten = np.tril(linalg.lapack.dtrtri(factor[:rank, :rank], lower=True)[0]) / lengths[independent]
        values, vectors = np.linalg.eigh(whiten @ target[np.ix_(independent, independent)] @ whiten.T)
        kept = min(RANK, int((values > NEGLIGIBLE * max(values[-1], 1e-3)).sum()))
        energies[:kept] = values[::-1][:kept]
        leading[independent, :kept] = whiten.T @ vectors[:, ::-1][:, :kept]
    return energies, leading


def _root(matrix: Floats) -> Floats:
    """An R, with its longest columns last, such that R·Rᵀ is the positive part of a symmetric matrix."""
    values, vectors = np.linalg.eigh(matrix)
    root: Floats = vectors * np.sqrt(np.maximum(values, 0))
    return root


def _aligned(rows: int) -> Singles:
    """An empty matrix whose rows straddle as few cache lines as they can."""
    spare = np.empty(rows * RANK + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: rows * RANK].reshape(rows, RANK)


@kernel
def _rows_of(basis: Singles, items: Numbers) -> Singles:
    """An item that is past the end has a row of zeros."""
    rows = np.zeros((len(items), RANK), np.float32)
    for at, item in enumerate(items):
        if item < len(basis):
            add_to(rows[at], 1, basis[item])
    return rows


@kernel
def _add_turned(totals: Singles, places: Numbers, rows: Singles, turn: Singles) -> None:
    """totals[places] += rows·turn"""
    turned = np.empty(RANK, np.float32)
    for at, place in enumerate(places):
        multiply(turned, rows[at], turn)
        add_to(totals[place], 1, turned)


@kernel
def _write_rows(rows: Records, touched: Flags, items: Numbers, vectors: Singles, epoch: int) -> None:
    for at, item in enumerate(items):
        rows[item].epoch, touched[item] = epoch, True
        for k in range(RANK):
            rows[item].vector[k] = vectors[at, k]


@kernel
def _rotate(
    rows: Records, epoch: int, by_age: Singles, scales: Singles, basis: Singles, directions: Singles
) -> None:
    for item in range(len(rows)):
        multiply(basis[item], rows[item].vector, by_age[epoch - rows[item].epoch])
        for k in range(len(scales)):
            directions[item, k] = basis[item, k] * scales[k]
        shrink = np.float32(1) / (np.sqrt(dot(directions[item], directions[item])) + np.float32(1e-6))
        for k in range(len(scales)):
            directions[item, k] *= shrink
