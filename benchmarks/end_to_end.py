"""A backlog through Kafka: gingham, with its defaults and exactly-once, beside stream stacks running River.

Rates come from the broker's append times of the first and the last prediction.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import psutil
from cluster import APPEND_TIME, append_times, counts, load, ratings, rigs, rmse, warm_up, written

STACKS = {"bytewax": "Bytewax", "quix": "Quix Streams, exactly-once", "faust": "Faust, a message at a time"}
LOOPS = {"loop": "confluent-kafka loop", "floor": "the loop with no model"}
ARRAY = 500  # events in a message
PEER_SECONDS = 60  # a peer that has not finished by then is rated on what it did


def reading(kind, topic):
    return f'[pipelines.{kind}]\nkind = "{kind}"\ntopics = {{ events = "{topic}" }}\n'


def peer_command(options, rig, peer, topic):
    script = Path(__file__).with_name("peers.py")
    return [options.peer_python, script, peer, rig.settings.kafka.broker, topic, rig.topic("out")]


def run_peer(new, options, peer, topic):
    with new("") as rig:
        rig.create("out", config=APPEND_TIME)
        with subprocess.Popen(peer_command(options, rig, peer, topic)) as process:
            deadline = time.monotonic() + PEER_SECONDS
            while written(rig, "out") < options.events and time.monotonic() < deadline:
                assert process.poll() is None, f"{peer} ended"
                time.sleep(0.5)
            process.kill()
        times = append_times(rig, "out")
        done = f"RMSE {rmse(rig, 'out'):.4f}" if peer != "floor" else ""
        return len(times) / (times.max() - times.min()), f"{done} on {len(times):,} events"


def run_ratings(new, options, topic):
    with new(reading("ratings", topic)) as rig:
        rig.create("ratings.predictions", config=APPEND_TIME)
        rig.create("ratings.recommendations", config=APPEND_TIME | {"cleanup.policy": "compact"})
        started = time.time()
        worker = rig.start()
        while written(rig, "ratings.predictions") < options.events:
            assert worker.process.poll() is None, worker.log
            time.sleep(0.5)
        cpu = sum(psutil.Process(worker.process.pid).cpu_times()[:2])
        lists = 0
        while lists != (lists := written(rig, "ratings.recommendations")):
            time.sleep(2)
        users = rig.drain()["users"]
        worker.stop()
        assert len({message.key() for message in rig.messages("ratings.recommendations")}) == users
        times = append_times(rig, "ratings.predictions")
        assert len(times) == options.events
        last_list = append_times(rig, "ratings.recommendations").max() - times.max()
        return len(times) / (times.max() - times.min()), (
            f"RMSE {rmse(rig, 'ratings.predictions'):.4f}; first prediction {times.min() - started:.1f} s "
            f"after launch; last list {last_list:.1f} s after the last prediction; {cpu:.1f} s of CPU"
        )


def run_counts(new, options, topic):
    """Counts publish nothing for each event, so this runs from the first commit to the one with the last."""
    with new(reading("counts", topic)) as rig:
        rig.start()
        while not (position := rig.position("counts")) or sum(position.offsets.values()) < written_in(
            rig, topic
        ):
            time.sleep(0.5)
        assert rig.drain("counts")["events"] == options.events
        commits = [m.timestamp()[1] for m in rig.messages("counts.changelog") if m.key() == b"\0position"]
        last = min(stamp for stamp in commits if stamp >= position.time * 1000 - 1)
        return options.events / ((last - commits[0]) / 1000), ""


def written_in(rig, topic):
    return sum(rig.cluster.ends([(topic, n) for n in range(4)]).values())


def show(label, rate, note, baseline=None):
    print(
        f"{label:36} {rate:>10,.0f}/s {f'{rate / baseline:5.2f}×' if baseline else '':6}  {note}", flush=True
    )


def compare_ratings(new, options):
    with new("") as rig:
        single = load(rig, "single", ratings(options.events))
        arrays = load(rig, "arrays", ratings(options.events), ARRAY)
    rates = {}
    for peer in options.peers:
        rates[peer], note = run_peer(new, options, peer, single)
        show((STACKS | LOOPS)[peer], rates[peer], note)
    fastest = max((rate for peer, rate in rates.items() if peer in STACKS), default=None)
    for _ in range(options.repeats):
        show("gingham, one event a message", *run_ratings(new, options, single), fastest)
        show(f"gingham, arrays of {ARRAY}", *run_ratings(new, options, arrays), fastest)


def compare_counts(new, options):
    with new("") as rig:
        single = load(rig, "single", counts(options.events))
        arrays = load(rig, "arrays", counts(options.events), ARRAY)
        floor = options.events / float(subprocess.check_output(peer_command(options, rig, "decode", single)))
    show("consume and decode only", floor, "")
    for _ in range(options.repeats):
        show("gingham counts, one event a message", *run_counts(new, options, single), floor)
        show(f"gingham counts, arrays of {ARRAY}", *run_counts(new, options, arrays), floor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--peers", nargs="*", default=[*STACKS, *LOOPS], choices=[*STACKS, *LOOPS])
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument("--only", choices=["ratings", "counts"])
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with rigs() as new:
        warm_up(new)
        if options.only != "counts":
            compare_ratings(new, options)
        if options.only != "ratings":
            compare_counts(new, options)
