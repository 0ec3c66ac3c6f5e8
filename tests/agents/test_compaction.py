import time

import streams
from rig import eventually

from gingham.state.store import Store

EAGER = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}


def test_compaction_erases_a_deleted_user_and_what_is_left_restores(rig):
    rig.create("ratings.changelog", config=EAGER)
    events = [
        *streams.ratings(1000),
        {"user": "secret-name", "item": "i1", "rating": 5, "time": streams.START},
    ]
    worker = rig.start()
    rig.produce("ratings", events)
    rig.drain()

    def remembered():
        return any(b"secret-name" in (m.value() or b"") for m in rig.messages("ratings.changelog"))

    def forgotten_after_another_commit():
        events.extend(streams.ratings(1, first=len(events)))
        rig.produce("ratings", events[-1:])
        time.sleep(0.2)
        return not remembered()

    assert remembered()
    events.append({"op": "delete", "user": "secret-name"})
    rig.produce("ratings", events[-1:])
    eventually(forgotten_after_another_commit)
    worker.stop()
    with Store(next(worker.data_dir.rglob("rocksdb")).parent) as store:
        store.compact()
    assert not any(b"secret-name" in file.read_bytes() for file in worker.data_dir.rglob("rocksdb/*"))

    events += streams.ratings(500, first=len(events))
    rig.produce("ratings", events[-500:])
    rig.start("empty")
    rig.drain()
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)
