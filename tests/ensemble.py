"""A router and its shards in one process, with lists in place of the topics between them."""

import json
from collections import defaultdict, deque

from gingham.pipelines.kinds import build_unit
from gingham.schemas.events import LocalMessage
from gingham.schemas.shards import combined, label_of, shards_of


class Ensemble:
    def __init__(self, settings, name="ratings"):
        self.router, *self.shards = (build_unit(name, settings, n) for n in range(settings.shards + 1))
        self.waiting = [deque() for _ in self.shards]  # the routed topic
        self.reports = defaultdict(lambda: defaultdict(list))  # by the round's serial, and then by sender
        self.outputs = defaultdict(list)

    def process(self, messages, role="events"):
        self.router.process(messages, role)
        self.deliver()

    def settle(self):
        for _ in range(3):
            self.router.tick(1)
        self.deliver()

    def deliver(self):
        self._collect(self.router)
        while any(self.waiting):
            for n, (shard, queue) in enumerate(zip(self.shards, self.waiting, strict=True)):
                while queue and self._hand_reports(n, label_of(queue[0].key()).previous_end):
                    shard.process([queue.popleft()])
                    self._collect(shard)

    def shard_of(self, user):
        return self.shards[shards_of([user], len(self.shards))[0] - 1]

    def status(self):
        return combined(self.router.status(), [shard.status() for shard in self.shards])

    def _hand_reports(self, receiver, serial):
        others = [n for n in range(len(self.shards)) if n != receiver]
        if serial and not all(n in self.reports[serial] for n in others):
            return False
        for n in others if serial else []:
            self.shards[receiver].process(self.reports[serial][n], "exchange")
        return True

    def _collect(self, unit):
        for role, out in unit.take_outputs().items():
            if not out.partitions:
                self.outputs[role] += [json.loads(value or "null") for value in out.values]
            for key, value, n in zip(out.keys, out.values, out.partitions, strict=False):
                assert len(value) < 1_000_000
                message = LocalMessage(value, label=key.encode())
                (self.waiting[n] if role == "routed" else self.reports[label_of(key).serial][n]).append(
                    message
                )


def by_user(predictions):
    """Shards publish side by side, so only each user's own order is fixed."""
    return sorted(predictions, key=lambda prediction: prediction["user"])
