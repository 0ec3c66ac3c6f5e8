"""Deals out shards. Each is a partition of its pipeline's lease topic, which holds no messages."""

import time
from collections.abc import Mapping, Set
from typing import Any

from faust.assignor.client_assignment import ClientAssignment
from faust.assignor.partition_assignor import PartitionAssignor

from .cluster import Partition

DEAL = "deal"  # its time travels in `topic_groups`, which Faust hands to each member and gets back


def deal(
    wanted: Mapping[str, Set[Partition]], held: Mapping[str, Set[Partition]]
) -> dict[str, set[Partition]]:
    """Give each lease to one worker that wants it, as evenly as can be, and moving few.

    One recommender's shards wait for each other, so spreading those comes first.
    """
    hands: dict[str, set[Partition]] = {worker: set() for worker in sorted(wanted)}

    def load(worker: str, lease: Partition) -> tuple[int, int]:
        others = hands[worker] - {lease}
        return sum(topic == lease[0] and n > 0 and lease[1] > 0 for topic, n in others), len(others)

    def lightest(lease: Partition) -> str:
        return min((worker for worker in hands if lease in wanted[worker]), key=lambda w: load(w, lease))

    leases = sorted(set().union(*wanted.values()), key=lambda lease: (lease[1] == 0, lease))
    keepers = {lease: worker for worker in hands for lease in wanted[worker] & held.get(worker, set())}
    for lease in sorted(leases, key=lambda lease: lease not in keepers):
        keepers.setdefault(lease, lightest(lease))
        hands[keepers[lease]].add(lease)
    for lease in leases:
        giver, taker = keepers[lease], lightest(lease)
        if load(taker, lease) < load(giver, lease):
            hands[giver].remove(lease)
            hands[taker].add(lease)
    return hands


class LeaseAssignor(PartitionAssignor):
    """Faust's own assignor would keep all topics of one size, and so every pipeline, on one worker."""

    own: Set[Partition] = frozenset()  # a topic may have more partitions, from when it had more shards

    @property
    def version(self) -> int:
        return 0  # of Kafka's consumer protocol, which standard tools then know how to read

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        clients = {
            member: self._get_client_metadata(metadata) for member, metadata in member_metadata.items()
        }
        self._update_member_urls(clients)
        known = {topic for topic, _ in self.own}
        wanted = {
            member: {
                (topic, n)
                for topic in metadata.subscription
                for n in cluster.partitions_for_topic(topic) or ()
                if (topic, n) in self.own or topic not in known
            }
            for member, metadata in member_metadata.items()
        }
        # A worker that slept through a deal still believes in its old hand.
        deals = {member: client.topic_groups.get(DEAL, 0) for member, client in clients.items()}
        latest = max(deals.values())
        held = {member: clients[member].assignment.active_tps for member in deals if deals[member] == latest}
        hands = deal(wanted, held)
        assignments = {
            member: ClientAssignment(
                actives={topic: sorted(n for name, n in hand if name == topic) for topic, _ in hand},
                standbys={},
            )
            for member, hand in hands.items()
        }
        return self._protocol_assignments(assignments, {}, {}, {DEAL: max(latest + 1, round(time.time()))})


def assignor_of(leases: Set[Partition]) -> type[LeaseAssignor]:
    """Faust builds its assignor itself, from a class."""
    return type("LeaseAssignor", (LeaseAssignor,), {"own": leases})
