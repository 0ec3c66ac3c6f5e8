"""Timing a call, and printing a figure beside its target."""

import time


def timed(work, *arguments, clock=time.process_time):
    """The seconds that it took, and its result."""
    start = clock()
    result = work(*arguments)
    return clock() - start, result


def report(name, measured, target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{name:<66}{measured:>16}  {target:<12}{verdict}", flush=True)


def at_least(name, value, target, digits=3):
    report(name, f"{value:.{digits}f}", f"≥ {target}", value >= target)


def at_most(name, value, target, digits=2):
    report(name, f"{value:.{digits}f}", f"≤ {target}", value <= target)
