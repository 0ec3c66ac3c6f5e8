"""Items' titles and categories."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ...models.arrays import Flags, Integers
from ...models.stateful import Shelf, Stateful

ITEMS_IN_PAGE = 32

Description = tuple[str | None, list[str]]
UNDESCRIBED: Description = (None, [])


class Catalogue(Stateful):
    def __init__(self) -> None:
        self.pages: Shelf[int, dict[int, Description]] = Shelf()
        self.restored()

    def restored(self) -> None:
        self._titles: dict[int, str] = {}
        self._members: dict[str, set[int]] = defaultdict(set)
        self._arrays: dict[str, Integers] = {}  # of members, for the categories that have been asked for
        for item, description in self.descriptions().items():
            self._index(item, description)

    def titles(self, items: Iterable[int]) -> list[str | None]:
        return list(map(self._titles.get, items))

    def descriptions(self) -> dict[int, Description]:
        return {item: description for page in self.pages.values() for item, description in page.items()}

    def within(self, categories: Iterable[str], size: int) -> Flags:
        """For each of `size` items, whether it is in any of these categories."""
        within = np.zeros(size, bool)
        for category in self._members.keys() & set(categories):
            if category not in self._arrays:
                self._arrays[category] = np.fromiter(self._members[category], np.int32)
            within[self._arrays[category]] = True
        return within

    def describe(self, item: int, title: str | None, categories: list[str] | None) -> None:
        """What is None keeps its value."""
        old_title, old_categories = self.remove(item)
        description = (
            old_title if title is None else title or None,
            old_categories if categories is None else list(dict.fromkeys(categories)),
        )
        if description != UNDESCRIBED:
            page = item // ITEMS_IN_PAGE
            self.pages[page] = self.pages.get(page, {}) | {item: description}
            self._index(item, description)

    def remove(self, item: int) -> Description:
        page = self.pages.get(item // ITEMS_IN_PAGE, {})
        if item not in page:
            return UNDESCRIBED
        _, categories = description = page.pop(item)
        self.pages[item // ITEMS_IN_PAGE] = page
        self._titles.pop(item, None)
        for category in categories:
            self._members[category].remove(item)
            self._arrays.pop(category, None)
            if not self._members[category]:
                del self._members[category]
        return description

    def _index(self, item: int, description: Description) -> None:
        title, categories = description
        if title is not None:
            self._titles[item] = title
        for category in categories:
            self._members[category].add(item)
            self._arrays.pop(category, None)
