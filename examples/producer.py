"""Send ratings with a plain Kafka client: python examples/producer.py [BROKER [TOPIC]]"""

import json
import random
import sys

from confluent_kafka import Producer

broker = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
topic = sys.argv[2] if len(sys.argv) > 2 else "ratings"

failures = []
producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "message.timeout.ms": 30_000})

# Two made-up crowds: one mostly watches and loves westerns, and the other musicals.
chance = random.Random(0)
for _ in range(2000):
    user, to_taste = chance.randrange(100), chance.random() < 0.8
    film = 2 * chance.randrange(30) + (user % 2 if to_taste else 1 - user % 2)
    event = {
        "user": f"user-{user}",
        "item": f"{'musical' if film % 2 else 'western'}-{film}",
        "rating": chance.choice([4, 5] if to_taste else [1, 2]),
    }
    producer.produce(topic, json.dumps(event), on_delivery=lambda error, _: error and failures.append(error))

producer.flush()
if failures:
    sys.exit(f"{len(failures)} ratings were not sent: {failures[0].str()}")
print(f"Sent 2000 ratings to {topic}.")
