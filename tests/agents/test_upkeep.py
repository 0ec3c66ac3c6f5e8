import json

import streams
from rig import Rig


def test_a_backup_of_a_running_pipeline_resumes_where_it_was_taken(rig):
    events = streams.ratings(3000)
    rig.produce("ratings", events[:2000])
    worker = rig.start()
    rig.drain()
    rig.command("backup", "ratings", rig.folder / "backup")
    assert "already holds" in rig.command("backup", "ratings", rig.folder / "backup", succeeds=False)
    assert "Stop its workers" in rig.command("restore", "ratings", rig.folder / "backup", succeeds=False)
    worker.stop()
    assert "already has a model" in rig.command("restore", "ratings", rig.folder / "backup", succeeds=False)
    rig.delete("ratings.changelog")
    rig.produce("ratings", events[2000:])
    rig.command("restore", "ratings", rig.folder / "backup")
    rig.start()
    rig.drain()
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)


def test_a_replayed_model_takes_up_the_topic_just_after_its_last_event(rig, broker, namespace):
    events = streams.ratings(3000)
    expected = streams.predictions(rig.settings, events)
    file, saved = rig.folder / "history.jsonl", rig.folder / "saved"
    file.write_text("\n".join(map(json.dumps, events[:2000])))  # which ends inside a second
    rig.command("replay", "ratings", file, "--out", rig.folder / "out", "--data-dir", saved)
    rig.produce("ratings", events[1500:])
    worker = rig.start(saved.name).ready()
    assert rig.drain()["events"] == 3000
    assert rig.read("ratings.predictions") == expected[2000:]
    worker.stop()
    rig.delete("ratings.changelog")
    assert "recreated" in rig.start(saved.name).failure()  # the old seed must not replace the newer model

    with Rig(broker, f"{namespace}b", rig.folder / "later") as later:
        later.produce("ratings", events[2500:2600])
        later.command("restore", "ratings", saved, "--start-at", "latest")
        later.produce("ratings", events[:10])
        later.start()
        assert later.drain()["events"] == 2010
