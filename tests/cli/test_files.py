import gzip
import io
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gingham.cli import delimited
from gingham.cli.files import EventFile
from gingham.cli.options import Reading
from gingham.cli.sorting import SortedEvents
from gingham.cli.target import choose
from gingham.pipelines.tables.frames import in_time_order
from gingham.schemas.counts import CountsSettings
from gingham.schemas.errors import GinghamError
from gingham.schemas.settings import Settings

EARLY, LATE = (datetime(2024, 1, day, 10, 15, tzinfo=UTC).timestamp() for day in (2, 31))
CLEAN = f"user,item,rating,time\n007,Amélie,4.5,{LATE:.0f}\n8,0104257,3,{EARLY:.0f}\n"
EXPECTED = [("8", "0104257", 3, EARLY), ("007", "Amélie", 4.5, LATE)]
RECORDS = [
    dict(zip(("userId", "movieId", "rating", "timestamp"), row, strict=True)) for row in EXPECTED[::-1]
]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, pipeline="ratings", settings=None, **flags):
        file = content if isinstance(content, Path) else tmp_path / "events"
        if file is not content:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        target = choose(Settings(), pipeline)
        with EventFile(file, settings or target.settings, target.role, Reading(**flags)) as source:
            read.notes = " ".join(source.notes)
            return pa.concat_tables(source.events).to_pylist()

    return read


def ratings(rows):
    return [(row["user"], row["item"], row["rating"], row["time"]) for row in rows]


FORMS = {
    "csv": CLEAN,
    "tsv": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "dat": BODY.replace(",", "::"),
    "commented": "# from the shop\n" + BODY,
    "fenced": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "mac": CLEAN.replace("\n", "\r"),
    "excel utf-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel windows": CLEAN.encode("cp1252"),
    "excel unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "german": "sep=;\nUser;Item;Rating;Date\n007;Amélie;4,5;31.01.2024 10:15\n8;0104257;3;02.01.2024 10:15",
    "american": 'User,Item,Stars,Date\n="007",Amélie,4.5,1/31/24 10:15 AM\n8,0104257,3,1/2/24 10:15 AM',
    "titled and padded": "Ratings, 2024,,,\n,,,,\n"
    + CLEAN.replace(",", " , ").replace("\n", ",\n")
    + ",,,,\n\n",
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_events(read, form):
    assert ratings(read(FORMS[form])) == EXPECTED


def test_parquet_is_read_from_a_file_or_a_partitioned_folder(read, tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    pyarrow.parquet.write_table(table, tmp_path / "one.parquet")
    pyarrow.parquet.write_to_dataset(table, tmp_path / "many", partition_cols=["rating"])
    assert ratings(read(tmp_path / "one.parquet")) == ratings(read(tmp_path / "many")) == EXPECTED


def test_standard_input_is_read(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert ratings(read(Path("-"))) == EXPECTED


@given(st.text(st.characters(categories=["L", "S", "M"], min_codepoint=128), min_size=1, max_size=30))
def test_utf_8_is_never_taken_for_another_encoding(read, name):
    assert read(f"user,item\n1,{name}\n")[0]["item"] == name


def test_a_file_with_no_header_is_read_by_its_shape_which_is_said(read):
    (row,) = read("1254386420\t1558\t1567\t3B\t3B\n", "counts")
    assert (row["row"], row["column"], row["time"]) == ("1558", "1567", 1254386420)
    assert "--columns time,row,column,_,_" in read.notes
    (row,) = read("0002844::Fantômas, I (1913)::Crime|Drama\n", "ratings.items")
    assert (row["item"], row["title"], row["categories"]) == (
        "0002844",
        "Fantômas, I (1913)",
        ["Crime", "Drama"],
    )


def test_flags_name_the_columns(read):
    assert read("1,2,3,4\n", "counts", columns="time,_,column,row")[0]["row"] == "4"
    assert read("a,b,c\n1,2,3\n", field=("user=c", "item=a"))[0]["user"] == "3"


def test_json_lines_pass_through_the_pipeline_s_paths_and_filter(read):
    lines = [json.dumps({"kind": kind, "row": 1, "to": {"code": kind}}) for kind in ("flight", "train")]
    settings = CountsSettings(fields={"column": "to.code"}, filter={"kind": "train"})
    assert [(row["column"], row["line"]) for row in read("\n".join(lines), "counts", settings)] == [
        ("train", 2)
    ]


@pytest.mark.parametrize("block", [8, 2**20])
def test_a_bad_row_rejects_only_itself_and_knows_its_line(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    rows = read('user,item,rating\n1,"two\nlines",4\n\n2,Good, the Bad,5\n3,"open,1\n4,#N/A,2\n5\n6,f,3\n')
    assert [row["line"] for row in rows] == [2, 5, 6, 7, 8, 9]
    problems = [None, "has 4 cells", "not closed", "a spreadsheet left", "item is blank", None]
    for row, problem in zip(rows, problems, strict=True):
        assert problem in row["problem"] if problem else row["problem"] is None


def test_a_date_far_down_the_file_settles_the_first_ones(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 8)
    rows = read("user,item,date\n1,a,02/01/2024 10:15\n2,b,02/01/2024 10:15\n3,c,31/01/2024 10:15\n")
    assert [row["time"] for row in rows] == [EARLY, EARLY, LATE]


def test_pandas_s_point_zero_is_not_part_of_an_id(read):
    assert [(row["user"], row["item"]) for row in read("user,item\n7.0,1.0\n8.0,1.5\n")] == [
        ("7", "1.0"),
        ("8", "1.5"),
    ]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("row,column,date\na,b,02/01/2024\n", "line 2: date '02/01/2024' is ambiguous.*--day-first"),
        ("row;column;count\na;b;1.200\n", "line 2: count '1.200' is ambiguous.*--decimal-comma"),
        ("1,2,3,4\n", "no header.*--columns row,column"),
        ("who,what\na,b\n", "no column seems to hold the row.*--field row=COLUMN"),
        ("row,column,row\na,b,c\n", "two columns named row"),
        ("row,column\n", "no event"),
        ("", "no event"),
        (b"PK\x03\x04", "Save its sheet as CSV"),
        (gzip.compress(b"row,column\n" + b"a,b\n" * 100)[:-12], "cannot read"),
        (b"row,column\n" + b"a,b\n" * 300_000 + b"\xe9,b\n", "--encoding cp1252"),
        (Path("absent.csv"), "cannot read absent.csv: No such file"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_safely_is_an_error_with_a_cure(read, content, error):
    with pytest.raises(GinghamError, match=error):
        read(content, "counts")


def test_flags_settle_what_the_file_does_not(read):
    (row,) = read(
        "row;column;count;date\na;b;1.200;02/01/2024 10:15\n", "counts", day_first=True, decimal_comma=True
    )
    assert (row["count"], row["time"]) == (1200, EARLY)


@given(st.lists(st.lists(st.none() | st.integers(0, 5), max_size=12), min_size=1, max_size=6))
def test_sorting_through_the_disk_gives_the_order_of_sorting_in_memory(tmp_path, monkeypatch, blocks):
    monkeypatch.setattr("gingham.cli.sorting.ROWS_IN_PIECE", 3)
    starts = np.cumsum([0, *map(len, blocks)])
    tables = [
        pa.table({"time": pa.array(times, pa.float64()), "line": start + np.arange(len(times))})
        for times, start in zip(blocks, starts, strict=False)
    ]
    merged = [line for table in SortedEvents(tables, tmp_path, 100) for line in table["line"].to_pylist()]
    assert merged == in_time_order(pa.concat_tables(tables))["line"].to_pylist()
