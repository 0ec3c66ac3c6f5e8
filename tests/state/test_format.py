"""What each released format stored still opens, whole. Run this file to freeze a new format's fixture."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from gingham.agents.backups import Saved
from gingham.agents.changelog import POSITION_KEY, decode_position
from gingham.agents.replica import check_whole
from gingham.pipelines.kinds import build
from gingham.schemas.loading import load_settings
from gingham.state.records import FORMAT, Recorder, snapshot
from gingham.state.store import Store, saved_folder

FIXTURES = Path(__file__).with_name("formats")
SETTINGS = '[pipelines.ratings]\n[pipelines.counts]\nslice = "1d"\n'
SETTINGS += '[pipelines.sharded]\nkind = "ratings"\nshards = 2\n'


@pytest.mark.parametrize("name", ["ratings", "counts"])
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_workers_store_opens_whole_and_goes_on_learning(tmp_path, number, name):
    from streams import messages_of

    shutil.unpack_archive(FIXTURES / f"{number}.tar.xz", tmp_path)
    pipeline = build(name, load_settings(tmp_path / "gingham.toml", environment={}).pipeline(name))
    with Store(tmp_path / name) as store:
        check_whole(store)
        records = list(store.records())
    Recorder(pipeline).load(records)
    assert pipeline.events == decode_position(dict(records)[POSITION_KEY]).events > 0
    # No attribute has been added, dropped or renamed without a new format and its migration.
    assert [record for record in snapshot(pipeline) if record[0][0]] == [r for r in records if r[0][0]]

    more, before = json.loads((tmp_path / f"{name}.json").read_text()), pipeline.events
    pipeline.process(messages_of(more))
    pipeline.finish()
    assert pipeline.events == before + len(more)
    outputs = pipeline.take_outputs()
    if name == "ratings":
        errors = [abs(p["predicted"] - p["rating"]) for p in map(json.loads, outputs["predictions"].values)]
        assert sum(errors) / len(errors) < 0.85
    else:
        assert len(json.loads(outputs["clusters"].values[-1])["alpha"]) == 2


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_backup_of_shards_opens_whole_and_each_user_is_where_the_router_looks(tmp_path, number):
    from ensemble import Ensemble

    shutil.unpack_archive(FIXTURES / f"{number}.tar.xz", tmp_path)
    settings = load_settings(tmp_path / "gingham.toml", environment={}).pipeline("sharded")
    saved, crew = Saved(tmp_path / "backup", "sharded", settings), Ensemble(settings)
    for unit in range(3):
        with Store(saved_folder(tmp_path / "backup", "sharded", unit)) as store:
            records = [record for record in store.records() if record[0][0]]
        assert [record for record in snapshot(saved.load(unit)) if record[0][0]] == records
    crew.shards = list(saved.models())
    assert saved.position.in_flight and crew.status().events == saved.load(0).events
    for shard in crew.shards:
        assert {crew.shard_of(user) for user in shard.factors()["users"]["user"]} == {shard}


def freeze(folder):
    sys.path.append(str(Path(__file__).parents[1]))
    import streams
    from rig import Rig, eventually

    from gingham.cli.broker import LocalKafka

    frozen = folder / "frozen"
    with LocalKafka(folder, 0) as kafka, Rig(kafka.address, "frozen", folder, SETTINGS) as rig:
        rig.produce("ratings", [*streams.ratings(1200), {"op": "delete", "user": "u1"}, {}])
        rig.produce("ratings.items", [{"item": "i1", "title": "One", "categories": ["first"]}])
        rig.produce("counts", streams.counts(16_200))
        rig.produce("sharded", streams.ratings(300))
        worker = rig.start()
        rig.drain("sharded")
        eventually(lambda: rig.drain("counts")["slices"] == 40 and not rig.drain()["lists_due"])
        worker.stop()
        rig.produce("sharded", streams.ratings(100, first=300))
        worker = rig.start(fault="HANG:before:Member.process:all")  # which leaves events in flight
        eventually(lambda: "struck" in worker.log and rig.position("sharded").in_flight)
        rig.command("backup", "sharded", frozen / "backup")
        worker.kill()
    for name, more in [
        ("ratings", streams.ratings(300, first=1200)),
        ("counts", streams.counts(600, first=16_200)),
    ]:
        with Store(worker.data_dir / f"worker.state/frozen.{name}/0") as store:
            store.compact()
        shutil.copytree(store.folder, frozen / name)
        (frozen / f"{name}.json").write_text(json.dumps(more))
    for log in frozen.rglob("LOG*"):  # RocksDB's own, which names this machine's folders
        log.unlink()
    (frozen / "gingham.toml").write_text(SETTINGS)
    shutil.make_archive(FIXTURES / str(FORMAT), "xztar", frozen)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        freeze(Path(temporary))
