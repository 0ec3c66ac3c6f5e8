"""The rows, or the columns, that the model knows, and the cluster last published for each."""

import numpy as np
from numpy.dtypes import StringDType

from ...models.arrays import Integers
from ...models.counts.estimate import Memberships
from ...models.stateful import Rows, Stateful
from ...schemas.counts import Axis, Membership
from ...state.ids import Ids

NONE = -1
MEMBER = np.dtype([("id", "i4"), ("cluster", "i4"), ("probability", "f8"), ("since", "f8")])


class Members(Stateful):
    """An id is numbered when it arrives, and takes a *seat* in the model when its slice closes.

    Seats go out in order of id, so results depend neither on the order within a slice nor on when it closed.
    """

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self.ids = Ids()
        self.seats = Rows(np.dtype([("seat", "i4")]), page=256, seat=NONE)  # by the id's number
        self.table = Rows(MEMBER, page=32, id=NONE, cluster=NONE)  # by seat
        self.seen = Rows("u4", page=1024)  # by seat: kept apart, as it changes with every slice

    @property
    def axis(self) -> Axis:
        return self._axis

    @property
    def clusters(self) -> Integers:
        return self.table.data["cluster"]

    def name(self, seat: int) -> str:
        return self.names(np.array([seat]))[0]

    def names(self, seats: Integers) -> list[str]:
        return self.ids.names(self.table.data["id"][seats].tolist())

    def seat(self, numbers: Integers, step: int) -> Integers:
        """The seat of each id's number, which is seen at this step."""
        present = np.flatnonzero(np.bincount(numbers))
        self.seats.grow(int(present[-1]) + 1)
        seats = self.seats.data["seat"]
        if len(new := present[seats[present] == NONE]):
            new = new[np.argsort(np.array(self.ids.names(new.tolist()), StringDType), kind="stable")]
            free = np.flatnonzero(self.table.data["id"] == NONE)
            free = np.append(free, len(self.table) + np.arange(len(new)))[: len(new)]
            self.table.grow(int(free[-1]) + 1)
            self.seen.grow(len(self.table))
            self.table.data["id"][free], self.table.touched[free] = new, True
            seats[new], self.seats.touched[new] = free, True
        taken = seats[present]
        self.seen.data[taken], self.seen.touched[taken] = step, True
        return seats[numbers]

    def assign(self, memberships: Memberships, time: float) -> Integers:
        """Take the latest estimates, and return the seats whose cluster is new or has changed."""
        seats, probabilities = memberships
        data, clusters = self.table.data, probabilities.argmax(axis=1)
        moved = np.flatnonzero(data["cluster"][seats] != clusters)
        seats, clusters = seats[moved], clusters[moved]
        data["cluster"][seats], data["since"][seats], self.table.touched[seats] = clusters, time, True
        data["probability"][seats] = probabilities[moved, clusters].round(4)
        return seats

    def unassign(self, clusters: int) -> Integers:
        """Take idle members out of clusters that no longer exist, and return their seats."""
        seats = np.flatnonzero(self.clusters >= clusters)
        self.table.data["cluster"][seats], self.table.touched[seats] = NONE, True
        return seats

    def messages(self, seats: Integers, time: str) -> list[Membership]:
        data = self.table.data[seats]
        fields = zip(self.names(seats), data["cluster"].tolist(), data["probability"].tolist(), strict=True)
        return [Membership(self._axis, name, cluster, chance, time) for name, cluster, chance in fields]

    def keys(self, seats: Integers) -> list[str | None]:
        return [f"{self._axis}:{name}" for name in self.names(seats)]

    def idle(self, before: int) -> Integers:
        return np.flatnonzero((self.seen.data < before) & (self.table.data["id"] != NONE))

    def forget(self, seats: Integers, waiting: Integers) -> None:
        """Free these seats, and their ids' numbers unless events are `waiting` under those."""
        numbers = self.table.data["id"][seats]
        self.seats.reset(numbers)
        self.table.reset(seats)
        for number in np.setdiff1d(numbers, waiting).tolist():
            self.ids.release(number)
