"""Which of a worker's threads runs first when cores are short. Only Linux can be told, thread by thread."""

import ctypes
import os
import platform
import struct
import sys

from ..schemas.ratings import RatingsSettings
from ..schemas.settings import Settings

# Nanoseconds on a core. From Linux 6.12, a thread that wakes may take the core of one with longer turns.
HTTP_TURN, SHARD_TURN = 100_000, 300_000
# Seconds. A thread that leaves a kernel may wait this long for the GIL, and a step of lists does so often.
GIL_TURN = 0.0005
NICENESS = 10  # of counts beside ratings: a tenth of a core that both want

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # Python has no name for this call
SCHED_ATTR = struct.Struct("IIQiIQQQ")  # size, policy, flags, nice, priority, runtime, deadline, period
KEEP_POLICY = 0x08


def schedule_event_loop() -> None:
    sys.setswitchinterval(GIL_TURN)
    _take_turns_of(HTTP_TURN)


def schedule_shard() -> None:
    """The threads that this one starts are scheduled alike."""
    _take_turns_of(SHARD_TURN)


def schedule_model(settings: Settings, name: str) -> None:
    """A large slice takes seconds to fit, and nobody waits for it as they do for a prediction or a list."""
    schedule_shard()
    ratings = [other for other, one in settings.pipelines.items() if isinstance(one, RatingsSettings)]
    if ratings and name not in ratings and sys.platform == "linux":
        os.nice(NICENESS)


def _take_turns_of(nanoseconds: int) -> None:
    """This is only a hint, so a system that refuses it is no error."""
    if sys.platform == "linux" and (call := SCHED_SETATTR.get(platform.machine())):
        wanted = SCHED_ATTR.pack(SCHED_ATTR.size, 0, KEEP_POLICY, os.nice(0), 0, nanoseconds, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, wanted, 0)
