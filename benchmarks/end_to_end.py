"""A backlog through Kafka: gingham, with its defaults and exactly-once, beside stream stacks running River.

A rate runs from the broker's append time of the first prediction until the last can be read: for a peer its
append time, and for gingham its commit.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from cluster import APPEND_TIME, append_times, counts, load, ratings, rigs, rmse, warm_up, written

from gingham.agents.changelog import POSITION_KEY, decode_position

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


def run_ratings(new, events, topic, lists=True):
    """Lists are published either way. `lists` says whether to wait for the last."""
    with new(reading("ratings", topic)) as rig:
        rig.create("ratings.predictions", config=APPEND_TIME)
        rig.create("ratings.recommendations", config=APPEND_TIME | {"cleanup.policy": "compact"})
        started = time.time()
        worker = rig.start()
        while written(rig, "ratings.predictions") < events:
            assert worker.process.poll() is None, worker.log
            time.sleep(0.5)
        while lists and rig.drain()["lists_due"]:
            time.sleep(1)
        users = rig.drain()["users"]
        worker.stop()
        times = append_times(rig, "ratings.predictions")
        assert len(times) == events
        committed = min(stamp for stamp, learned in commits(rig, "ratings") if learned == events)
        note = f"{events / np.ptp(times):,.0f}/s to the last append; "
        note += f"first prediction {times.min() - started:.1f} s after launch"
        if lists:
            assert len({message.key() for message in rig.messages("ratings.recommendations")}) == users
            last_list = append_times(rig, "ratings.recommendations").max() - times.max()
            note += (
                f"; last list {last_list:.1f} s after the last; RMSE {rmse(rig, 'ratings.predictions'):.4f}"
            )
        return events / (committed - times.min()), note


def run_counts(new, options, topic):
    """Counts publish nothing for each event, so this runs from the first commit to the one with the last."""
    with new(reading("counts", topic)) as rig:
        rig.start()
        while not (position := rig.position("counts")) or position.events < options.events:
            time.sleep(0.5)
        stamps = commits(rig, "counts")
        last = min(stamp for stamp, learned in stamps if learned == options.events)
        return options.events / (last - stamps[0][0]), ""


def commits(rig, name):
    """For each commit, the time of its last record, and how many events it holds."""
    records = (m for m in rig.messages(f"{name}.changelog") if m.key() == POSITION_KEY)
    return [(record.timestamp()[1] / 1000, decode_position(record.value()).events) for record in records]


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
    fastest = max(STACKS.keys() & rates.keys(), key=rates.get, default=None)
    runs = {
        "gingham, one event a message": partial(run_ratings, new, options.events, single),
        f"gingham, arrays of {ARRAY}": partial(run_ratings, new, options.events, arrays),
    }
    baseline = {STACKS[fastest]: partial(run_peer, new, options, fastest, single)} if fastest else {}
    take_turns(baseline | runs, options.repeats)


def take_turns(runs, repeats):
    """Run each in turn, again and again, and set their medians beside the first one's."""
    rates = {label: [] for label in runs}
    for _ in range(repeats):
        for label, run in runs.items():
            rate, note = run()
            rates[label].append(rate)
            show(label, rate, note)
    medians = {label: median(found) for label, found in rates.items()}
    for label, rate in medians.items():
        show(label, rate, f"the median of {repeats}", next(iter(medians.values())))


def compare_counts(new, options):
    with new("") as rig:
        single = load(rig, "single", counts(options.events))
        arrays = load(rig, "arrays", counts(options.events), ARRAY)
        decode = peer_command(options, rig, "decode", single)
    runs = {
        "consume and decode only": lambda: (options.events / float(subprocess.check_output(decode)), ""),
        "gingham counts, one event a message": partial(run_counts, new, options, single),
        f"gingham counts, arrays of {ARRAY}": partial(run_counts, new, options, arrays),
    }
    take_turns(runs, options.repeats)


def compare_growth(new, options):
    """The time for an event when the users, the items or the events are ten times as many."""
    usual, rate = {"count": options.events, "users": 100_000, "items": 20_000}, None
    for name in (None, *usual):
        sizes = usual | ({name: 10 * usual[name]} if name else {})
        with new("") as rig:
            topic = load(rig, "single", ratings(**sizes))
        found, note = run_ratings(new, sizes["count"], topic, lists=False)
        rate = rate or found
        show(
            "{count:,} by {users:,} of {items:,}".format(**sizes), found, f"cost {rate / found:.2f}×; {note}"
        )


PARTS = {"ratings": compare_ratings, "counts": compare_counts, "growth": compare_growth}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--peers", nargs="*", default=[*STACKS, *LOOPS], choices=[*STACKS, *LOOPS])
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with rigs() as new:
        warm_up(new)
        PARTS[options.part](new, options)
