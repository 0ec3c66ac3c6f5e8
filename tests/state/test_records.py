import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gingham.models.stateful import Rows, Shelf, Stateful
from gingham.schemas.errors import GinghamError
from gingham.state.ids import Ids
from gingham.state.records import (
    BYTES_IN_PIECE,
    FORMAT,
    FORMAT_KEY,
    PART_BYTES,
    RECORDS_IN_PIECE,
    Recorder,
    in_pieces,
    snapshot,
)
from gingham.state.store import DamagedStoreError, Store
from gingham.state.values import pack, unpack

USER = np.dtype([("seen", "u1"), ("bias", "f8"), ("factors", "f4", 3)], align=True)


class Model(Stateful):
    def __init__(self):
        self.users = Rows(USER, bias=0.5)
        self.log = Rows(("f4", 2), page=4)
        self.slices = Shelf()
        self.ids = Ids()
        self.total = 0


def act(model, action, n):
    if action == "users":
        model.users.resize(n)
    elif action == "log":
        model.log.resize(n)
    elif action == "append":
        model.log.append(np.full((2, 2), n))
    elif action == "write" and n < len(model.users):
        model.users.data["factors"][n] += 1
        model.users.touched[n] = True
    elif action == "shelve":
        model.slices[n % 3] = np.full(n * PART_BYTES // 8, n, np.uint8)
    elif action == "unshelve":
        model.slices.pop(n % 3, None)
    elif action == "name":
        model.ids.number(range(n * 10))
    elif action == "release" and model.ids.find(n) >= 0:
        model.ids.release(model.ids.find(n))
    model.total += 1


ACTIONS = ["users", "log", "append", "write", "shelve", "unshelve", "name", "release", "commit", "restore"]


@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 20)), max_size=40))
def test_changes_add_up_to_the_whole_state_through_restores(steps):
    model, undisturbed, disk = Model(), Model(), {}
    recorder = Recorder(model)
    for action, n in [*steps, ("restore", 0)]:
        act(model, action, n)
        act(undisturbed, action, n)
        if action in ("commit", "restore"):
            disk = {key: value for key, value in (disk | dict(recorder.changes())).items() if value}
            assert sorted(disk.items()) == snapshot(undisturbed)
            assert max(map(len, disk.values())) <= PART_BYTES
        if action == "restore":
            model = Model()
            recorder = Recorder(model)
            recorder.load(sorted(disk.items()))
            assert recorder.changes() == []


@pytest.mark.parametrize(
    "value",
    [np.float32(0.1), (1, [2.0, None]), {3: "x"}, np.zeros(2, USER), np.eye(2), np.zeros((0, 3), int)],
)
def test_a_value_comes_back_with_its_type(value):
    assert repr(unpack(pack(value))) == repr(value)


def test_a_newer_format_is_refused(tmp_path):
    with Store(tmp_path) as store:
        store.write([(FORMAT_KEY, pack(FORMAT + 1))])
        with pytest.raises(GinghamError, match="Upgrade gingham"):
            list(store.records())


def test_a_store_has_one_user_at_a_time(tmp_path):
    with Store(tmp_path) as store:
        store.write([(b"a", b"1"), (b"b", b"2"), (b"a", None)])
        with pytest.raises(GinghamError, match="--data-dir"):
            Store(tmp_path)
    with Store(tmp_path) as store:
        assert list(store.records()) == [(b"b", b"2")]


def test_a_damaged_block_is_an_error_and_not_a_shorter_model(tmp_path):
    rng = np.random.default_rng(0)
    with Store(tmp_path) as store:
        store.write((b"k%05d" % n, rng.bytes(200)) for n in range(5000))
        store.compact()
    with next(tmp_path.rglob("*.sst")).open("r+b") as file:
        file.seek(500_000)
        file.write(b"\xff" * 100)
    with Store(tmp_path) as store:
        with pytest.raises(DamagedStoreError):
            list(store.records())
        store.write([(b"k00000", b""), (b"k99999", b"")])
        with pytest.raises(DamagedStoreError):
            store.compact()
            store.write([(b"k00000", b"")])


@given(
    st.lists(st.tuples(st.sampled_from([None, 1, 300, 9000, PART_BYTES]), st.integers(1, 700)), max_size=5)
)
def test_pieces_keep_every_change_in_order_and_are_small_in_records_and_in_bytes(runs):
    values = [value for size, count in runs for value in [size and bytes(size)] * count]
    changes = [(b"%d" % n, value) for n, value in enumerate(values)]
    pieces = list(in_pieces(changes))
    assert [change for piece in pieces for change in piece] == changes
    for piece in pieces:
        assert 0 < len(piece) <= RECORDS_IN_PIECE
        assert sum(len(value or b"") for _, value in piece[1:]) <= BYTES_IN_PIECE
