"""The settings that docs/producers.md prints, on a real ratings pipeline."""

import re
from pathlib import Path

from listener import message

from gingham.pipelines.kinds import build
from gingham.schemas.loading import load_settings

GUIDE = (Path(__file__).parents[2] / "docs/producers.md").read_text()


def example(heading, language):
    return re.search(rf"{heading}\n.*?```{language}\n(.*?)```", GUIDE, re.S)[1]


def pipeline_of(heading, folder):
    (folder / "gingham.toml").write_text(example(heading, "toml"))
    return build("ratings", load_settings(folder / "gingham.toml", environment={}).pipeline("ratings"))


def test_segment_s_example_learns_a_review_once_and_can_still_erase(tmp_path):
    pipeline = pipeline_of("### Segment", tmp_path)
    review = {
        "messageId": "m1",
        "type": "track",
        "event": "Product Reviewed",
        "userId": "u1",
        "timestamp": "2024-05-01T10:00:00.000Z",
        "properties": {"product_id": "p1", "rating": "5"},
    }
    pipeline.process(list(map(message, [review, review, review | {"messageId": "m2", "type": ["page"]}])))
    assert (pipeline.events, pipeline.skipped, pipeline.status().users) == (1, 2, 1)
    pipeline.process([message(example("## Events that you already have", "json").encode())])
    assert pipeline.status().users == 0


def test_debezium_s_example_erases_a_deleted_row_s_rating_and_no_other(tmp_path):
    pipeline = pipeline_of("### Debezium", tmp_path)
    rows = [{"user_id": 7, "film_id": n, "stars": 4, "updated_at": 1_714_557_600_000_000} for n in (1, 2)]
    records = [*({"op": "c", "before": None, "after": row} for row in rows), {"op": "d", "before": rows[0]}]
    pipeline.process(list(map(message, [*records, None])))
    assert [rated.item for rated in pipeline.latest_ratings("7", 10).items] == ["2"]
    assert pipeline.rejected == 0
