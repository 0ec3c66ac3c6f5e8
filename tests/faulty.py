"""`gingham` with a fault planted at a chosen step: `faulty.py KILL:after:Writer.commit:3 run ...`."""

import importlib
import itertools
import os
import signal
import sys
import threading

from confluent_kafka import KafkaError, KafkaException

from gingham.cli.main import main

# Every step of a claim, a restore and a commit.
STEPS = {
    "Writer.__init__": "agents.writer",
    "Writer.claim": "agents.writer",
    "Replica.follow": "agents.replica",
    "Recorder.load": "state.records",
    "Pipeline._take": "pipelines.base",
    "Member.process": "pipelines.ratings.member",
    "Member._end_round": "pipelines.ratings.member",
    "Writer.publish": "agents.writer",
    "Writer.record": "agents.writer",
    "Writer._end": "agents.writer",
    "Writer.commit": "agents.writer",
    "Store.write": "state.store",
}
ONCE_EVER = {"Shard.check_nothing_was_lost": "agents.shard"}


def plant(fault):
    name, when, step, nth = fault.split(":")
    owner, method = step.split(".")
    kind = getattr(importlib.import_module(f"gingham.{(STEPS | ONCE_EVER)[step]}"), owner)
    original = getattr(kind, method)
    calls = itertools.count(1)

    def strike(self):
        if hasattr(self, "_producer"):
            self._producer.flush()  # the worst case: what is to be aborted has reached the broker
        print(f"struck {when} {step}", file=sys.stderr, flush=True)
        if name == "RAISE":
            raise RuntimeError("a planted fault")
        if name == "HANG":
            threading.Event().wait()
        if name == "DENY":  # as confluent-kafka raises it when it also has a line to log
            raise SystemError from KafkaException(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED))
        os.kill(os.getpid(), signal.Signals[f"SIG{name}"])

    def faulty(self, *arguments, **options):
        due = nth == "all" or next(calls) == int(nth)
        if due and when == "before":
            strike(self)
        try:
            return original(self, *arguments, **options)
        finally:  # a step that fails, as on a damaged disk, must not use the fault up
            if due and when == "after":
                strike(self)

    setattr(kind, method, faulty)


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    plant(sys.argv.pop(1))
    main()
