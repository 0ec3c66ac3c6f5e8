from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from listener import Listener, ListenerSettings

from gingham.pipelines import notebook
from gingham.pipelines.tables.frames import in_time_order, read_frame, to_messages
from gingham.schemas.counts import CountsSettings
from gingham.schemas.errors import GinghamError

NOON = datetime(2013, 1, 31, 12, tzinfo=UTC)


def heard(frame, **keys):
    listener = Listener(**keys)
    return listener.hear(*to_messages(in_time_order(read_frame(frame, listener.settings))))


def column(name, values, header=None):
    frame = {"row": ["r"] * len(values), "column": ["c"] * len(values), header or name: values}
    return read_frame(frame, CountsSettings())[name].to_pylist()


@pytest.mark.parametrize(
    "headers",
    [
        ("userId", "movieId", "rating", "timestamp"),
        ("User ID", "movie_id", "Stars", "Timestamp (UTC)"),
        ("customer", "ISBN", "Book-Rating", "reviewed_at"),
        ("user_id:token", "item_id:token", "rating:float", "timestamp:float"),
    ],
)
def test_usual_headers_need_no_names(headers):
    frame = dict(zip(headers, (["007", "8"], [1, 2], [4, 5], [20, 10]), strict=True))
    assert heard(frame).heard == [("8", "2", 5), ("007", "1", 4)]


def test_a_missing_column_is_an_error_that_lists_the_others():
    with pytest.raises(GinghamError, match=r"no column seems to hold the user\. Its columns are who, item"):
        heard({"who": [1], "item": [2]})


def test_ties_keep_their_order_and_an_erasure_follows_what_was_before_it():
    frame = {
        "user": list("abcde"),
        "item": ["i", "i", "i", None, "i"],
        "op": [None, None, None, "delete", None],
        "time": [9, 5, 5, None, 7],
    }
    assert [user for user, _, _ in heard(frame).heard] == list("bcead")


def test_pandas_types_give_the_ids_that_kafka_would():
    frame = pd.DataFrame(
        {
            "user": [1e15, np.nan],
            "item": pd.Categorical(["a", "b"]),
            "rating": np.array([4.1, 1], np.float32),
        }
    )
    listener = heard(frame)
    assert listener.heard == [("1000000000000000", "a", 4.1)]
    assert listener.reasons == ["the user is blank"]


def test_ids_of_mixed_types_and_odd_columns_are_no_obstacle():
    frame = pd.DataFrame({"user": ["a", 7], "item": [1, 2], "notes": [{1}, "x"]}).set_index("item")
    assert heard(frame).heard == [("a", "1", None), ("7", "2", None)]


def test_string_views_as_polars_gives_them_are_read():
    views = pa.array(["a", None], pa.string_view())
    frame = pa.table({"user": views, "item": pa.DictionaryArray.from_arrays([0, 0], views), "kind": views})
    assert heard(frame, filter={"kind": "a"}).heard == [("a", "a", None)]


def test_the_time_is_found_by_type_but_never_guessed_among_several():
    frame = {"user": [1, 2], "item": [1, 1], "watch_time": [1, 2], "when": [NOON, NOON.replace(hour=1)]}
    assert heard(frame).heard[0][0] == "2"
    with pytest.raises(GinghamError, match="may be in 'when' or 'updated_at'"):
        heard(frame | {"updated_at": [1, 2]})
    assert heard(frame, fields={"time": "_"}).heard[0][0] == "1"


def test_a_rejected_event_is_traced_to_its_row():
    frame = {"user": [1] * 2500, "item": [1] * 2500, "rating": ["4"] * 2500, "time": range(2500, 0, -1)}
    frame["rating"][3], frame["rating"][2400] = "9", "good"
    found = [(letter["offset"], letter["reason"]) for letter in heard(frame).letters]
    assert found == [(2400, "rating 'good' is not a number"), (3, "over five")]


def test_nested_columns_filters_and_event_ids_work_as_on_a_topic():
    frame = pa.Table.from_pylist(
        [
            {"id": n // 2, "type": kind, "user": n, "about": {"sku": "s"}}
            for n, kind in enumerate(["track", "track", "page", "track"])
        ]
    )
    listener = heard(frame, fields={"item": "about.sku"}, filter={"type": "track"}, event_id="id")
    assert listener.heard == [("0", "s", None), ("3", "s", None)]


@pytest.mark.parametrize(
    "value",
    [
        NOON,
        NOON.replace(tzinfo=None),
        int(NOON.timestamp()) * 1000,
        "1359633600",
        "1,359,633,600",
        "2013-01-31T13:00:00+01:00",
        "2013-01-31 12:00:00 UTC",
        "2013/01/31 12:00",
        "1/31/2013 12:00:00 PM",
        "31/01/13 12:00",
        "31.01.2013, 12:00",
        "Thu, 31 Jan 2013 12:00:00 GMT",
        "January 31st, 2013 7:00 am -0500",
        41305.5,
    ],
    ids=str,
)
def test_times_are_read_as_they_are_written(value):
    assert column("time", [value]) == [NOON.timestamp()]


@pytest.mark.parametrize("value", [date(2013, 1, 31), 20130131, "20130131", "31-Jan-13", 41305], ids=str)
def test_a_date_is_its_midnight(value):
    assert column("time", [value], "Date") == [NOON.replace(hour=0).timestamp()]


def test_a_date_and_a_time_in_two_columns_are_joined():
    frame = {"row": ["r"], "column": ["c"], "Date": ["2013-01-31"], "Time": ["12:00"]}
    assert read_frame(frame, CountsSettings())["time"].to_pylist() == [NOON.timestamp()]


def test_one_clear_date_settles_the_others_and_without_one_they_are_an_error():
    assert column("time", ["01/02/2013", "31/01/2013"])[0] == datetime(2013, 2, 1, tzinfo=UTC).timestamp()
    with pytest.raises(GinghamError, match="row 1: time '01/02/2013' is ambiguous"):
        column("time", ["01/01/2013", "01/02/2013"])


def test_one_clear_number_settles_the_decimal_mark():
    assert column("count", ["1,234", "4,5"]) == [1.234, 4.5]
    assert column("count", ["1,234", "1,234,567"]) == [1234, 1234567]
    with pytest.raises(GinghamError, match="'1,234' is ambiguous"):
        column("count", ["7", "1,234"])


def test_an_id_that_a_spreadsheet_rounded_is_rejected():
    assert "a spreadsheet left" in heard({"user": ["u"], "item": ["9.78014E+12"]}).reasons[0]


class Learner(notebook.Notebook):
    settings_type = ListenerSettings


@pytest.fixture
def learner(monkeypatch):
    monkeypatch.setattr(notebook, "build", Listener)
    return Learner(fields={"user": "who"})


def test_a_saved_model_loads_with_its_settings_and_goes_on(learner, tmp_path):
    learner.learn({"who": [1], "item": [1]}).save(tmp_path)
    learner.learn({"who": [2], "item": [1]}).save(tmp_path)
    assert Learner.load(tmp_path).learn({"who": [3], "item": [1]}).status().events == 3
    with pytest.raises(GinghamError, match=r"no saved model named films\. It has listener"):
        Learner.load(tmp_path, "films")


def test_rejected_rows_warn_and_a_frame_of_nothing_else_is_an_error(learner):
    with pytest.warns(UserWarning, match="1 of 2 rows .* Row 1: over five"):
        learner.learn({"who": [1, 2], "item": [1, 2], "rating": [5, 6]})
    with pytest.raises(GinghamError, match="Row 0: over five"):
        learner.learn({"who": [1], "item": [1], "rating": [6]})
