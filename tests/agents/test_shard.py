from concurrent.futures import Future
from queue import SimpleQueue
from types import SimpleNamespace

from gingham.agents.shard import Shard


def test_queries_that_keep_coming_leave_learning_its_turn():
    shard = SimpleNamespace(_queries=SimpleQueue(), _owner=SimpleNamespace(pipeline=None))
    answers = []

    def ask(_=None):
        """A client that asks again as soon as it is answered."""
        if len(answers) < 100:
            answers.append(Future())
            shard._queries.put((ask, answers[-1]))

    ask(), ask()
    Shard._answer_queries(shard)
    assert [answer.done() for answer in answers] == [True, True, False, False]
