import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from rig import COUNTS, RATINGS

from gingham.agents.scheduling import SHARD_TURN, schedule_shard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux schedules thread by thread")


@pytest.mark.parametrize(("tables", "giving_way"), [(RATINGS + COUNTS, 1), (COUNTS, 0)])
def test_counts_give_way_to_ratings_and_to_nothing_else(rig, tables, giving_way):
    rig.configure(tables)
    process = psutil.Process(rig.start().ready().process.pid)
    rig.produce("counts", [{"row": "a", "column": "b"}])
    rig.drain("counts")
    niceness = [os.getpriority(os.PRIO_PROCESS, thread.id) for thread in process.threads()]
    assert sum(one > process.nice() for one in niceness) == giving_way


def test_shorter_turns_keep_the_niceness_that_an_operator_gave():
    def scheduled():
        before = os.nice(3)
        schedule_shard()
        assert os.nice(0) == before
        shown = Path("/proc/thread-self/sched")
        return re.findall(r"se\.slice\s*:\s*(\d+)", shown.read_text() if shown.exists() else "")

    with ThreadPoolExecutor(1) as thread:
        turns = thread.submit(scheduled).result()
    if turns and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 12):
        assert turns == [str(SHARD_TURN)]
