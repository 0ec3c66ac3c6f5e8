"""A whole pipeline, as one worker sees it: its only shard, or its router and its shards."""

import time
from threading import Lock

from ..schemas.settings import Settings
from ..schemas.shards import shards_of
from .changelog import Position, overall
from .cluster import Cluster, Partition
from .shard import Shard
from .topics import Topics

TIDY_EVERY = 600.0  # seconds
KEEP_ROUTED = 12 * 3600.0  # seconds. A backup that is under way needs what was learned since it began.


class Crew:
    def __init__(self, settings: Settings, cluster: Cluster, name: str, worker: str) -> None:
        self.name = name
        self.topics = Topics(settings, name)
        # Shards in one worker take turns. Side by side, they would swap the GIL and the cache at every call.
        turn = Lock()
        self.shards = [
            Shard(settings, cluster, name, n, worker, turn if n else Lock()) for n in self.topics.units
        ]
        self.front, *self._members = self.shards  # the front reads the inputs
        self._cluster = cluster
        self._latest: dict[int, Position] = {}
        self._tidied = time.monotonic()

    @property
    def position(self) -> Position | None:
        """It never goes back, as a shard's own does while its disk is rebuilt."""
        for shard in self.shards:
            known, position = self._latest.get(shard.number), shard.position
            if position and (not known or position.time > known.time):
                self._latest[shard.number] = position
        return overall([self._latest.get(shard.number) for shard in self.shards])

    def shard_for(self, key: str | None) -> Shard:
        """The shard that has this user. Any other id spreads questions too, and with none it is the first."""
        if not self._members:
            return self.front
        return self.shards[1 if key is None else int(shards_of([key], len(self._members))[0])]

    def routed_ends(self) -> dict[Partition, int]:
        """Where the shards must come to have learned everything that was routed so far."""
        partitions = [(self.topics.routed.name, shard.number - 1) for shard in self._members]
        return self._cluster.ends(partitions, committed=False) if partitions else {}

    def has_committed(self, ends: dict[Partition, int]) -> bool:
        """Whether everything before these offsets is committed."""
        positions = [position for shard in self.shards if (position := shard.position)]
        offsets = {at: offset for position in positions for at, offset in position.offsets.items()}
        return all(offsets.get(at, 0) >= end for at, end in ends.items())

    def tidy(self) -> None:
        """Now and then, delete the routed events that this worker's shards learned long ago."""
        if time.monotonic() - self._tidied < TIDY_EVERY:
            return
        self._tidied = time.monotonic()
        for shard in self._members:
            if shard.state == "active" and shard.position:
                learned = shard.position.offsets
                for at, old in self._cluster.offsets_at(learned, time.time() - KEEP_ROUTED).items():
                    self._cluster.delete_before(at, min(old, learned[at]))
