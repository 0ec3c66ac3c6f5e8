"""Keep each user's latest list in memory: python examples/subscriber.py [BROKER [TOPIC]]"""

import json
import sys
import uuid
from contextlib import closing, suppress

from confluent_kafka import Consumer

broker = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
topic = sys.argv[2] if len(sys.argv) > 2 else "ratings.recommendations"

config = {
    "bootstrap.servers": broker,
    "isolation.level": "read_committed",  # which makes each message arrive exactly once
    # The topic is compacted, so reading it from the start rebuilds the whole table.
    "group.id": f"example-{uuid.uuid4()}",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
}
lists = {}
with suppress(KeyboardInterrupt), closing(Consumer(config)) as consumer:
    consumer.subscribe([topic])
    while True:
        if (message := consumer.poll(1)) is None:
            continue
        if message.error():
            sys.exit(message.error().str())
        user = message.key().decode()
        if message.value() is None:  # a tombstone: the user was erased, and so must be here too
            lists.pop(user, None)
            print(f"{user!r} was erased", flush=True)
        else:
            lists[user] = [entry["item"] for entry in json.loads(message.value())["items"]]
            print(f"{user!r}: {lists[user][:3]}", flush=True)
