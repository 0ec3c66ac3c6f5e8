"""The file commands, called as the command line calls them."""

import json
import re
import subprocess

import msgpack
import pyarrow.parquet
import pytest
from confluent_kafka import Producer
from rig import GINGHAM

from gingham.cli.commands import app
from gingham.schemas.errors import GinghamError


@pytest.fixture
def gingham(capfd, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as ended:
            app(command.split())
        assert (ended.value.code or 0) == status
        return "".join(capfd.readouterr())

    return run


@pytest.fixture
def on_kafka(rig, monkeypatch):
    monkeypatch.setenv("GINGHAM_CONFIG", str(rig.config))
    return rig


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_replay_writes_each_output_and_traces_a_rejection_to_its_line(gingham, tmp_path):
    (tmp_path / "r.csv").write_text("userId,movieId,rating,timestamp\n01,a,4,30\n2,a,7,20\n3,b,5,10\n")
    printed = gingham("replay ratings r.csv --out out")
    assert "r.csv, line 3: rating 7" in printed
    out = {file.name: file.read_text() for file in (tmp_path / "out").iterdir()}
    assert [line["user"] for line in lines(out["predictions.jsonl"])] == ["3", "01"]
    assert {line["user"] for line in lines(out["recommendations.jsonl"])} == {"3", "01"}
    assert [(line["topic"], line["offset"]) for line in lines(out["dead-letters.jsonl"])] == [("r.csv", 3)]
    assert json.loads(out["summary.json"]).items() >= {"events": 2, "rejected": 1}.items()
    assert re.search("rejected +0", gingham("replay ratings r.csv --scale 0:10:1"))


def test_a_replay_in_two_parts_goes_on_from_its_data_dir(gingham, tmp_path):
    events = gingham("simulate ratings --events 3000").splitlines(keepends=True)
    for name, part in {"whole": events, "first": events[:1700], "second": events[1700:]}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(part))
        gingham(f"replay ratings {name}.jsonl --out {name}" + " --data-dir model" * (name != "whole"))
    whole, first, second = (
        (tmp_path / name / "predictions.jsonl").read_text() for name in ("whole", "first", "second")
    )
    assert first + second == whole


def test_a_replay_that_rejects_most_events_fails_and_saves_nothing(gingham, tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\n1,a,4\n2,a,7\n3,b,9\n")
    with pytest.raises(GinghamError, match="most events were rejected"):
        gingham("replay ratings r.csv --data-dir model")
    gingham("replay ratings r.csv --data-dir model --scale 0:10:1")
    assert re.search("events +6", gingham("replay ratings r.csv --data-dir model"))
    with pytest.raises(GinghamError, match=r"scale = 0:10:1\. Keep to that"):
        gingham("replay ratings r.csv --data-dir model --scale real")


def test_a_rejection_at_the_end_of_the_stream_is_reported_too(gingham, tmp_path):
    rows = [f"a,b,{1_700_000_000 + second}\n" for second in range(300)]
    (tmp_path / "c.csv").write_text("".join(["row,column,time\na,b,2150-01-01\n", *rows]))
    assert "c.csv, line 2: its time" in gingham("replay counts c.csv")
    assert "300 accepted, 1 rejected" in gingham("check counts c.csv", status=1)


def test_check_shows_how_a_file_is_read_and_why_not(gingham, tmp_path):
    (tmp_path / "c.csv").write_text("from,to,when_at\na,\x1b[2J,2024-01-01\na,b,soon\n")
    printed = gingham("check counts c.csv", status=1)
    assert r"line 2: row 'a', column '\x1b[2J', count 1, time '2024-01-01T00:00:00Z'" in printed
    assert "1 accepted, 1 rejected" in printed
    assert "c.csv, line 3: time 'soon' is not" in printed


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_simulated_stream_replays_from_any_format(gingham, tmp_path, suffix):
    gingham(f"simulate counts --slices 3 --out s.{suffix} --truth truth.json")
    assert " 0 rejected" in gingham(f"check counts s.{suffix}")
    assert json.loads((tmp_path / "truth.json").read_text())["changes"] == {
        "intensity": ["2024-01-01T00:02:00Z"]
    }


def test_a_sent_file_gives_the_predictions_of_its_replay_whatever_the_producers_send(
    gingham, on_kafka, tmp_path
):
    gingham("simulate ratings --events 5000 --out r.csv")
    (tmp_path / "items.csv").write_text("movieId,title\n1,One\n2,Two\n")
    gingham("replay ratings r.csv --out out --data-dir model")
    on_kafka.configure('[pipelines.ratings]\nfields = { item = "about.sku" }\n')
    on_kafka.start()
    assert "Sent 5,000 events" in gingham("send ratings r.csv")
    on_kafka.drain()
    assert gingham("tail ratings.predictions") == (tmp_path / "out/predictions.jsonl").read_text()
    gingham("send ratings.items items.csv")
    assert [message.key() for message in on_kafka.messages("ratings.items")] == [b"1", b"2"]
    gingham("export ratings --out live")
    gingham("export ratings --out saved --data-dir model")
    live, saved = (
        pyarrow.parquet.read_table(tmp_path / name / "users.parquet") for name in ("live", "saved")
    )
    assert len(live["factors"][0]) > 1
    assert live == saved


def test_tail_prints_committed_messages_of_any_encoding_as_json(gingham, on_kafka, broker):
    on_kafka.create("mixed")
    topic = on_kafka.topic("mixed")
    producer = Producer({"bootstrap.servers": broker, "transactional.id": topic})
    producer.init_transactions()
    values = [b'{\n"a": 1}', msgpack.packb({"a": 2}), b"\xff", None]
    for end, part in ((producer.commit_transaction, values), (producer.abort_transaction, [b"{}"] * 9)):
        producer.begin_transaction()
        for value in part:
            producer.produce(topic, value, "k")
        producer.flush()
        end()
    expected = [{"a": 1}, {"a": 2}, {"base64": "/w=="}, {"key": "k", "deleted": True}]
    assert lines(gingham(f"tail {topic}")) == expected
    assert lines(gingham(f"tail {topic} -n 2")) == expected[-2:]
    with pytest.raises(GinghamError, match="there is no topic absent"):
        gingham("tail absent")


def test_check_tells_a_producer_which_fields_to_set(gingham, on_kafka):
    on_kafka.produce("ratings", [{"userId": 1, "properties": {"product_id": 2}, "rating": 4}] * 3)
    printed = gingham("check ratings", status=1)
    assert "0 accepted, 3 rejected" in printed
    suggestion = printed[printed.index("fields = ") :].splitlines()[0]
    on_kafka.configure(f"[pipelines.ratings]\n{suggestion}\n")
    assert "3 accepted, 0 rejected" in gingham("check ratings")


@pytest.mark.parametrize(("scale", "levels"), [("0.5:5:0.5", [0.5, 2, 4.5]), ("0:10:1", [0, 7, 10])])
def test_a_large_file_of_other_stars_is_replayed_on_its_own_scale(gingham, tmp_path, scale, levels):
    rows = [f"{n % 40},{n},{levels[n % 3]}\n" for n in range(1000)]
    (tmp_path / "r.csv").write_text("".join(["user,item,rating\n", *rows]))
    assert f"read as --scale {scale}" in gingham("replay ratings r.csv --out found")
    gingham(f"replay ratings r.csv --out told --scale {scale}")
    found, told = ((tmp_path / name / "predictions.jsonl").read_text() for name in ("found", "told"))
    assert found == told
    assert found.count("\n") == 1000


def test_a_few_half_stars_stop_a_replay_that_names_no_scale(gingham, tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\n" + "1,a,4\n2,a,3\n3,b,3.5\n" * 20)
    with pytest.raises(GinghamError, match=r"--scale 0\.5:5:0\.5"):
        gingham("replay ratings r.csv")


def test_replay_scores_lists_and_held_out_ratings(gingham, tmp_path):
    events = gingham("simulate ratings --events 2000 --users 50").splitlines(keepends=True)
    (tmp_path / "train.jsonl").write_text("".join(events[:1800]))
    (tmp_path / "test.jsonl").write_text("".join(events[1800:]))
    gingham("replay ratings train.jsonl --evaluate --test test.jsonl --out out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert 0 < summary["ndcg_at_10"] < summary["recall_at_10"] < 1
    assert (summary["events"], summary["test"]["ratings_scored"]) == (1800, 200)


def test_export_writes_a_saved_model_s_memberships(gingham, tmp_path):
    gingham("simulate counts --slices 4 --out c.csv")
    gingham("replay counts c.csv --data-dir model --slice 30s --clusters 3x2")
    gingham("export counts --data-dir model --out tables")
    members = pyarrow.parquet.read_table(tmp_path / "tables/memberships.parquet").to_pydict()
    assert set(members["axis"]) == {"row", "column"}


def test_the_demo_shows_film_titles_and_the_blizzard(monkeypatch):
    monkeypatch.setenv("GINGHAM_BROKER", "127.0.0.1:1")  # which the demo must not use
    printed = subprocess.run([*GINGHAM, "demo", "--exit"], capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"\n    \d\.\d  .+ \(\d{4}\)", printed)) == 15
    assert re.search(r"2013-02-0[89]  spike", printed)
    assert re.search(r"\n  2013-1[12]-\d\d  ", printed), "it stopped before the year's last holidays"


def test_send_and_check_go_by_the_workers_own_scale(gingham, on_kafka, tmp_path):
    (tmp_path / "halves.csv").write_text("user,item,rating\n" + "1,a,4\n2,a,3.5\n" * 20)
    (tmp_path / "tens.csv").write_text("user,item,rating\n" + "1,a,4\n2,a,9\n" * 20)
    (tmp_path / "clicks.csv").write_text("user,item\n1,a\n")
    (tmp_path / "erasures.csv").write_text("op,user,item\ndelete,9,a\n")
    on_kafka.start(flags=["--scale", "0.5:5:0.5"]).ready()  # which the sender's settings do not have
    on_kafka.drain()
    assert "scale" not in gingham("send ratings halves.csv")
    assert "40 accepted, 0 rejected" in gingham("check ratings")
    for file, scale in {"tens.csv": "0:10:1", "clicks.csv": "implicit"}.items():
        with pytest.raises(GinghamError, match=f"nothing was sent.* with --scale {scale}"):
            gingham(f"send ratings {file}")
    gingham("send ratings erasures.csv")
    gingham("send ratings tens.csv --scale 0.5:5:0.5")
    assert on_kafka.drain().items() >= {"events": 61, "rejected": 20}.items()


def test_a_report_can_look_up_more_users_than_it_lists(gingham, tmp_path, monkeypatch):
    monkeypatch.setattr("gingham.cli.replay.USERS_IN_REPORT", 30)
    (tmp_path / "r.csv").write_text("user,item,rating,time\n" + "".join(f"u{n},a,4,{n}\n" for n in range(50)))
    gingham("replay ratings r.csv --out .")
    held = re.findall(r'"user":"u(\d+)"', (tmp_path / "report.html").read_text())
    assert set(map(int, held)) == set(range(20, 50))
