"""One peer: consume a JSON rating, predict it with River's BiasedMF, learn it, publish the prediction.

The model stays in memory and no lists are published. `floor` is the bare loop with no model, and `decode`
only consumes and decodes. `plain` and `produce` take a file of JSON lines as INPUT.

    python benchmarks/peers.py PEER BROKER INPUT OUTPUT
"""

import sys
import tempfile
import time
import uuid
from pathlib import Path

import msgspec
from confluent_kafka import Consumer, Producer

peer, broker, source, sink = sys.argv[1:]
decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
# Every peer gets the client settings that gingham has.
CONSUMER = {"fetch.queue.backoff.ms": 10}
PRODUCER = {"linger.ms": 20, "compression.type": "lz4", "queue.buffering.max.messages": 2_000_000}


def learner():
    """BiasedMF with the settings of River's documentation."""
    from river import optim, reco

    model = reco.BiasedMF(
        n_factors=10,
        bias_optimizer=optim.SGD(0.025),
        latent_optimizer=optim.SGD(0.05),
        latent_initializer=optim.initializers.Normal(0, 0.1, seed=0),
    )

    def score(event):
        user, item, rating = event["user"], event["item"], event["rating"]
        predicted = min(max(float(model.predict_one(user, item)), 1), 5)
        model.learn_one(user, item, rating)
        return {"user": user, "item": item, "rating": rating, "predicted": predicted}

    return score


def bytewax():
    from bytewax import operators
    from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.testing import run_main

    score, flow = learner(), Dataflow("ratings")
    ratings = operators.input(
        "read", flow, KafkaSource([broker], [source], add_config=CONSUMER, batch_size=5000)
    )
    scored = operators.map(
        "score", ratings, lambda m: KafkaSinkMessage(m.key, encode(score(decode(m.value))))
    )
    operators.output("write", scored, KafkaSink([broker], sink, add_config=PRODUCER))
    run_main(flow)


def quix():
    from quixstreams import Application

    app = Application(
        broker,
        consumer_group=sink,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        consumer_extra_config=CONSUMER,
        producer_extra_config=PRODUCER,
        state_dir=tempfile.mkdtemp(),
        loglevel="ERROR",
    )
    app.dataframe(app.topic(source)).apply(learner()).to_topic(app.topic(sink))
    app.run()


def faust():
    import faust

    score = learner()
    app = faust.App(
        sink,
        broker=f"kafka://{broker}",
        datadir=tempfile.mkdtemp(),
        key_serializer="raw",
        value_serializer="raw",
        producer_linger=0.02,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    predictions = app.topic(sink)

    @app.agent(app.topic(source))
    async def predict(ratings):
        async for key, value in ratings.items():
            await predictions.send(key=key, value=encode(score(decode(value))))

    faust.Worker(app, quiet=True, loglevel="ERROR").execute_from_commandline()


def clients():
    connection = {"bootstrap.servers": broker, "log_level": 0}
    anew = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer(connection | CONSUMER | anew)
    consumer.subscribe([source])
    return consumer, Producer(connection | PRODUCER)


def loop(score):
    consumer, producer = clients()
    while True:
        for message in consumer.consume(10_000, 0.05):
            producer.produce(sink, encode(score(decode(message.value()))), message.key())
        producer.poll(0)


def decode_only():
    """Print the seconds from the first message to the last."""
    consumer, _ = clients()
    decode(consumer.poll().value())
    first = last = time.perf_counter()
    while messages := consumer.consume(10_000, 0.05) or consumer.consume(1, 1):
        for message in messages:
            decode(message.value())
        last = time.perf_counter()
    print(last - first)


def plain():
    """Learn a file with no Kafka, and print the seconds that the loop took."""
    score, started = learner(), time.perf_counter()
    with Path(source).open("rb") as lines:
        for line in lines:
            score(decode(line))
    print(time.perf_counter() - started)


def produce():
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True} | PRODUCER)
    with Path(source).open("rb") as lines:
        for line in lines:
            producer.produce(sink, line)
    assert not producer.flush()


{
    "bytewax": bytewax,
    "quix": quix,
    "faust": faust,
    "loop": lambda: loop(learner()),
    "floor": lambda: loop(lambda event: event),
    "decode": decode_only,
    "plain": plain,
    "produce": produce,
}[peer]()
