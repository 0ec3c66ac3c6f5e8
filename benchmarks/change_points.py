"""How far alarms can be trusted, with the defaults, beside River's drift detectors.

python benchmarks/change_points.py [steps null hourly month turing] [--data DIR] [--seed N]

DIR holds tcpd/: series of the Turing Change Point Dataset (van den Burg and Williams, 2020).
"""

import argparse
import itertools
import json
from collections import deque, namedtuple
from pathlib import Path

from count_runs import Score, Slices, run_parts  # isort: skip

import numpy as np
from figures import at_least, at_most, report
from river import drift
from scipy.special import logit

from gingham.models import ChangeDetector
from gingham.models.counts.dynamics import log_ratios
from gingham.models.counts.simulation import (
    PAPER_CHANGES,
    PAPER_SHAPE,
    null_curves,
    office_means,
    paper_curves,
    zip_stream,
)
from gingham.schemas.times import parse_time

NULLS = {"flat": 0.1, "drift": 0.5, "outliers": 0.5, "daily": 0.5, "weekly": 0.5, "autocorrelated": None}
# River's detectors have a scale, which they are told. These settings find every step at about our delay.
PEERS = {
    "River ADWIN": lambda: drift.ADWIN(delta=0.3, clock=1, min_window_length=3, grace_period=6),
    "River PageHinkley": lambda: drift.PageHinkley(min_instances=5, delta=1, threshold=8),
}
INCIDENTS = {"a cell jumps 100×": 100, "a cell stops": 0, "all traffic halves": 0.5}
DAY, INCIDENT, NAMED_WITHIN = 1440, 30, 5  # slices
MONDAY = 4 * DAY  # the epoch's first, on which the simulations begin
Incident = namedtuple("Incident", "start kind cell mean")  # the mean is of the hour before it


def sampled(curves, seed):
    """The three signals as the paper's matrix shows them, were every label known."""
    random = np.random.default_rng([seed, 9])
    signals = {
        name: np.array([log_ratios(random.multinomial(size, one) / size, size) for one in shares])
        for name, shares, size in zip(("alpha", "beta"), curves, PAPER_SHAPE, strict=False)
    }
    cells = np.prod(PAPER_SHAPE)
    return signals | {"pi": logit(random.binomial(cells, curves.pi) / cells)[:, None]}


def ours(series):
    detector = ChangeDetector()
    alarms = ((detector.update(x), now) for now, x in enumerate(series))
    return [(alarm.index, now) for alarm, now in alarms if alarm and alarm.kind == "change"]


def peer(make):
    def detect(series):
        """One detector an axis, on the axis in units of its noise. All start again at an alarm."""
        scaled = series / (np.median(np.abs(np.diff(series, axis=0)), axis=0) / 0.954 + 1e-12)
        detectors, alarms = [make() for _ in series.T], []
        for now, point in enumerate(scaled.tolist()):
            for detector, x in zip(detectors, point, strict=True):
                detector.update(x)
            if any(detector.drift_detected for detector in detectors):
                detectors = [make() for _ in series.T]
                alarms.append((None, now))
        return alarms

    return detect


DETECTORS = {"gingham": ours} | {name: peer(make) for name, make in PEERS.items()}


def steps(arguments):
    for name, detect in DETECTORS.items():
        score = Score()
        for seed in range(arguments.seed, arguments.seed + 10 * arguments.runs):
            for signal, series in sampled(paper_curves(seed), seed).items():
                score.add(detect(series), PAPER_CHANGES[signal])
        report(f"the paper's steps, {name}: F1 / delay", f"{score.f1:.3f} / {score.delay:.1f}")


def null(arguments):
    """False changes in 1,000 slices of one signal, with no period given."""
    for kind, target in NULLS.items():
        seeds = range(arguments.seed, arguments.seed + arguments.runs)
        signals = [series for seed in seeds for series in sampled(null_curves(kind, seed), seed).values()]
        rates = {
            name: 1000 * sum(len(detect(series)) for series in signals) / sum(map(len, signals))
            for name, detect in DETECTORS.items()
        }
        for name, rate in rates.items():
            rated(f"false changes, {kind}, {name}", rate, name == "gingham" and target)


def hourly(arguments):
    """The same through the whole pipeline, which is told that a slice is an hour. One series of each sort."""
    for kind, target in NULLS.items():
        run, curves = Slices(slice="1h"), null_curves(kind, arguments.seed)
        for number, one in enumerate(zip_stream(curves, arguments.seed), MONDAY // 60):
            run.learn(number, one.rows, one.columns, one.counts)
        signals = [signal for *_, one in run.alarms() for signal in one.signals if signal in PAPER_CHANGES]
        name = f"false changes, {kind}, the pipeline's α, β and π ({len(run.alarms())} events in all)"
        rated(name, 1000 * len(signals) / len(curves.pi) / len(PAPER_CHANGES), target)


def rated(name, rate, target):
    return at_most(name, rate, target) if target else report(name, f"{rate:.2f}")


def month(arguments):
    """Four weeks of minutes, with half-hour incidents each day. A cell has under 0.1% of the traffic."""
    false, named = {"change": [], "spike": []}, {kind: [] for kind in INCIDENTS}
    for seed in range(arguments.seed, arguments.seed + arguments.months):
        run, incidents = office(seed, arguments.daily)
        for kind, alarms in false.items():
            alarms += [
                alarm
                for began, _, alarm in run.alarms(kind)
                if not any(-NAMED_WITHIN <= began - one.start <= INCIDENT + NAMED_WITHIN for one in incidents)
            ]
        changes = run.alarms()
        for one in incidents:
            prompt = (alarm for _, raised, alarm in changes if 0 <= raised - one.start < NAMED_WITHIN)
            named[one.kind].append((one, any(names(alarm, one.cell) for alarm in prompt)))

    for kind, alarms in false.items():
        at_most(f"a month of minutes: false {kind}s a week", len(alarms) / 4 / arguments.months, 1)
        for alarm in alarms:
            print("   ", alarm.summary, "(warming up)" * alarm.warming_up)
    first = [one for one in false["change"] if parse_time(one.time) < 60 * (MONDAY + 7 * DAY)]
    report("  false changes in the first week", f"{len(first) / arguments.months:.2f}")
    at_most("  of those, that alert", sum(not one.warming_up for one in first) / arguments.months, 1)
    for kind, cases in named.items():
        missed = [one for one, found in cases if not found]
        verdict = ("all", not missed) if "cell" in kind else ()
        share = f"{len(cases) - len(missed)} of {len(cases)}"
        report(f"{kind}: named within {NAMED_WITHIN} slices", share, *verdict)
        print(f"    the smallest averaged {min(one.mean for one, _ in cases):,.1f} events a slice")
        for one in missed:
            print(f"    not on day {(one.start - MONDAY) / DAY + 1:.2f}, at {one.mean:,.1f} events a slice")
    report("the season picked", run.pipeline.status().season)


def office(seed, daily):
    random, apart = np.random.default_rng([seed, 9]), DAY // daily
    starts = set(MONDAY + apart * np.arange(28 * daily) + random.integers(100, apart - 100, 28 * daily))
    run, incidents, kinds = Slices(), [], itertools.cycle(INCIDENTS)
    hour = deque(maxlen=60)
    for number, means in enumerate(office_means(seed), MONDAY):
        hour.append(means.copy())
        if number in starts:
            kind, shares = next(kinds), means / means.sum()
            small = np.argwhere((shares > 0.0005) & (shares < 0.001))
            cell = tuple(random.choice(small)) if "cell" in kind else ()
            incidents.append(Incident(number, kind, cell, np.mean(hour, axis=0)[cell].sum()))
        if incidents and number < incidents[-1].start + INCIDENT:
            means[incidents[-1].cell] *= INCIDENTS[incidents[-1].kind]
        counts = random.poisson(means)
        run.learn(number, *counts.nonzero(), counts[counts > 0])
    return run, incidents


def names(alarm, cell):
    leads = [(one.row, one.column) for one in alarm.drivers[:1]]
    return leads == [tuple(map(str, cell))] if cell else "volume" in alarm.signals


def turing_scores(found, annotations, length):
    """Covering and F1 with a margin of 5, as the data set's authors define them."""
    found, marked = {0, *found}, [{0, *points} for points in annotations.values()]

    def hits(points):
        left = set(found)
        for point in sorted(points):
            left -= set(
                sorted((x for x in left if abs(x - point) <= 5), key=lambda x: (abs(x - point), x))[:1]
            )
        return len(found) - len(left)

    def covering(points):
        true, ours = (np.array([*sorted(edges), length]) for edges in (points, found))
        common = np.minimum.outer(true[1:], ours[1:]) - np.maximum.outer(true[:-1], ours[:-1])
        common = common.clip(0)
        return (
            np.diff(true)
            @ (common / (np.add.outer(np.diff(true), np.diff(ours)) - common)).max(axis=1)
            / length
        )

    precision, recall = (
        hits(set().union(*marked)) / len(found),
        np.mean([hits(one) / len(one) for one in marked]),
    )
    return np.mean(list(map(covering, marked))), 2 * precision * recall / (precision + recall)


def turing(arguments):
    if not arguments.data:
        return report("Turing series", "needs --data")
    annotations = json.loads((arguments.data / "tcpd/annotations.json").read_text())
    files = [json.loads(file.read_text()) for file in sorted(arguments.data.glob("tcpd/*/*.json"))]
    for name, detect in (DETECTORS | {"no change point": lambda series: []}).items():
        scores = []
        for file in files:
            series = np.array([axis["raw"] for axis in file["series"]], float).T
            found = [now if began is None else began for began, now in detect(series)]
            scores.append(turing_scores(found, annotations[file["name"]], len(series)))
        covering, f1 = np.mean(scores, axis=0)
        if name == "gingham":  # the targets are what the bare run-length posterior scores
            at_least(f"{len(files)} Turing series, {name}: covering", covering, 0.653)
            at_least(f"{len(files)} Turing series, {name}: F1", f1, 0.617)
        else:
            report(f"{len(files)} Turing series, {name}: covering / F1", f"{covering:.3f} / {f1:.3f}")
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=1000, help="the first; see docs/coclustering.md")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--months", type=int, default=1)
    parser.add_argument("--daily", type=int, default=1, choices=range(1, 7), help="incidents in `month`")
    run_parts(parser, {part.__name__: part for part in (steps, null, hourly, month, turing)})
