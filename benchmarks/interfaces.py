"""Every way in but the topic itself: `replay`, the library, `send` and HTTP, with default settings.

A command is timed from its launch to its end, and so is the peer beside it. The library and HTTP are timed
from the first event to the last. Learning is set beside River's BiasedMF in a plain loop over the ratings,
which writes nothing; sending is set beside a loop that produces each line of the file.
"""

import argparse
import asyncio
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import aiohttp
import figures
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from cluster import counts, ratings, rigs

from gingham.pipelines import CoClustering, Recommender

SMALL = 1000
STREAMS = {"ratings": ratings, "counts": counts}
MODELS = {"ratings": Recommender, "counts": CoClustering}
FORMATS = ("csv", "jsonl", "parquet")
ARRAY = 500  # events in a request
MOST_REQUESTS = 4000
CONNECTIONS = 32

timed = partial(figures.timed, clock=time.perf_counter)


def write_files(folder, kind, size):
    files = {suffix: folder / f"{kind}-{size}.{suffix}" for suffix in FORMATS}
    files["jsonl"].write_text("".join(f"{event}\n" for _, event in STREAMS[kind](size)))
    table = pyarrow.json.read_json(files["jsonl"])
    pyarrow.csv.write_csv(table, files["csv"], pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.parquet.write_table(table, files["parquet"])
    return files


def run_peer(python, rig, peer, file):
    script = Path(__file__).with_name("peers.py")
    command = [python, script, peer, rig.settings.kafka.broker, file, rig.topic("bare")]
    return timed(subprocess.check_output, command)


def show(label, events, seconds, baseline=None):
    """Print one row, and return its rate."""
    rate = events / seconds
    ratio = f"{rate / baseline:7.3f}×" if baseline else ""
    print(f"  {label:34} {seconds:7.3f} s {rate:>12,.0f}/s {ratio}", flush=True)
    return rate


def learning(rig, kind, size, files, river):
    """`river` has the peer's rates: as a command, and within its loop."""
    seconds, _ = timed(rig.command, "replay", kind, files["csv"])
    show("replay, CSV", size, seconds, river[0])
    seconds, _ = timed(rig.command, "replay", kind, files["parquet"], "--out", rig.folder / "out")
    show("replay --out, Parquet", size, seconds, river[0])
    seconds, model = timed(MODELS[kind]().learn, pyarrow.parquet.read_table(files["parquet"]))
    assert model.status().events == size
    show(f"{MODELS[kind].__name__}.learn", size, seconds, river[1])


def sending(rig, kind, size, files, bare):
    for suffix, file in files.items():
        seconds, printed = timed(rig.command, "send", kind, file)
        assert f"Sent {size:,} events" in printed
        show(f"send, {suffix}", size, seconds, bare)


def posting(worker, rig, kind, file, bare):
    """The worker learns as it is posted to, and the answers say that Kafka has the events."""
    lines = file.read_bytes().splitlines()
    arrays = [b"[%b]" % b",".join(lines[at : at + ARRAY]) for at in range(0, len(lines), ARRAY)]
    for label, bodies in {"one event a request": lines, f"arrays of {ARRAY}": arrays}.items():
        seconds, queued = timed(asyncio.run, post(f"{worker.url}/v1/{kind}/events", bodies[:MOST_REQUESTS]))
        show(f"POST, {label}", queued, seconds, bare)
    rig.drain(kind)


async def post(url, bodies):
    waiting = iter(bodies)

    async def connection(session):
        queued = 0
        for body in waiting:
            async with session.post(url, data=body) as answer:
                queued += (await answer.json())["queued"]
        return queued

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        return sum(await asyncio.gather(*(connection(session) for _ in range(CONNECTIONS))))


def warm_up():
    """Have the kernels compiled, and loaded into this process."""
    for kind, stream in {"ratings": ratings(20_000), "counts": counts(50_000, per_slice=1000)}.items():
        text = "\n".join(event for _, event in stream).encode()
        model = MODELS[kind]().learn(pyarrow.json.read_json(pyarrow.py_buffer(text)))
        while model.pipeline.refresh():
            pass


def main(new, peer_python=sys.executable, events=1_000_000):
    """`new` is what `cluster.rigs` gives, and `peer_python` is an interpreter that has River."""
    warm_up()
    for size in (SMALL, events):
        river = None
        for kind in STREAMS:
            print(f"{size:,} {kind}")
            with new("") as rig:
                files = write_files(rig.folder, kind, size)
                peer = partial(run_peer, peer_python, rig, file=files["jsonl"])
                if not river:
                    seconds, loop = peer("plain")
                    river = (
                        show("River, as a command", size, seconds),
                        show("River's loop", size, float(loop)),
                    )
                learning(rig, kind, size, files, river)
                rig.produce("bare", [{}])  # a new broker keeps its first producer waiting
                bare = show("a bare produce loop, as a command", size, peer("produce")[0])
                sending(rig, kind, size, files, bare)
            with new("") as rig:
                posting(rig.start().ready(), rig, kind, files["jsonl"], bare)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="in the large files")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has River")
    with rigs() as new:
        main(new, **vars(parser.parse_args()))
