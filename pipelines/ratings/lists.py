"""Which users' lists are waiting to be published, and what the published ones hold."""

import numpy as np

from ...models.arrays import Integers
from ...models.ratings.arrays import NONE, Numbers
from ...models.stateful import Rows, Stateful

FLAGS_IN_PAGE = 512
LISTS_IN_PAGE = 8


class Lists(Stateful):
    """A user who acts again before their turn still gets one list. Turns go round, so everyone's comes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.due = Rows(bool, page=FLAGS_IN_PAGE)
        self.held = self._blank_lists()
        self.turn = 0

    def restored(self) -> None:
        if self.held.blank["items"].size != self._size:  # the setting has changed
            published = len(self.held)
            self.held = self._blank_lists()
            self.held.grow(published)
            self.mark(np.arange(min(published, len(self.due))))

    @property
    def waiting(self) -> int:
        return int(np.count_nonzero(self.due.data))

    def mark(self, users: Integers) -> None:
        self.due.grow(int(users.max(initial=NONE)) + 1)
        users = users[~self.due.data[users]]
        self.due.data[users] = self.due.touched[users] = True

    def mark_holders(self, items: Integers) -> None:
        self.mark(np.flatnonzero(np.isin(self.held.data["items"], items)) // self._size)

    def take(self, count: int) -> list[int]:
        """The next users whose lists are due. They then no longer are."""
        due, users = self.due.data, list[int]()
        for start in (self.turn, 0):
            # A step costs much the same however few lists it makes, so look as far as it takes to fill it.
            while len(users) < count and start < len(due) and due[user := start + int(due[start:].argmax())]:
                due[user], self.due.touched[user] = False, True
                users.append(user)
                self.turn = start = user + 1
        return users

    def note(self, users: list[int], lists: list[Numbers]) -> None:
        """These lists have been published."""
        self.held.grow(max(users) + 1)
        self.held.reset(np.array(users))
        held = self.held.data["items"]
        for user, items in zip(users, lists, strict=True):
            held[user, : len(items)] = items

    def adopt(self, old: "Lists", users: Integers, new_users: Numbers, new_items: Numbers) -> None:
        """Take over these users' lists, under the numbers that they and the items have here."""
        for table in (old.due, old.held):
            table.grow(int(users.max(initial=NONE)) + 1)
        self.mark(new_users[old.due.data[users]])
        self.held.grow(int(new_users.max(initial=NONE)) + 1)
        self.held.data["items"][new_users] = np.append(new_items, NONE)[old.held.data["items"][users]]

    def drop(self, user: int) -> None:
        for table in (self.due, self.held):
            if user < len(table):
                table.reset(user)

    def _blank_lists(self) -> Rows:
        return Rows([("items", "i4", (self._size,))], page=LISTS_IN_PAGE, items=NONE)
