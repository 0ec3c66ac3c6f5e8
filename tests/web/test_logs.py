import json
import logging

from gingham.web.logs import JsonFormatter, TextFormatter

RECORD = {
    "name": "gingham.agents",
    "levelname": "WARNING",
    "msg": "%s: saw %s",
    "args": ("ratings", "a\nERROR forged\x1b[2J"),
    "fields": {"alert": "a1"},
}


def test_a_users_text_cannot_forge_a_line_or_drive_the_terminal():
    line = TextFormatter().format(logging.makeLogRecord(RECORD))
    assert line.endswith(r"WARNING ratings: saw a\nERROR forged\x1b[2J")


def test_a_json_line_has_the_pipeline_the_fields_and_the_traceback():
    failure = {"exc_info": (KeyError, KeyError("lost"), None)}
    line = JsonFormatter(["ratings"]).format(logging.makeLogRecord(RECORD | failure))
    entry = json.loads(line)
    assert line.isprintable()
    assert (entry["level"], entry["pipeline"], entry["alert"]) == ("warning", "ratings", "a1")
    assert entry["exception"] == "KeyError: 'lost'"


def test_a_shards_json_line_names_its_pipeline():
    line = JsonFormatter(["ratings"]).format(logging.makeLogRecord(RECORD | {"args": ("ratings/2", "it")}))
    assert json.loads(line)["pipeline"] == "ratings"
