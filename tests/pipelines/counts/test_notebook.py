import msgspec
import pyarrow as pa
from count_streams import Run, events_of

from gingham.models.counts.simulation import heavy_stream
from gingham.pipelines import CoClustering

STREAM = list(heavy_stream(0, 36, (100, 40), [300] * 28 + [3000] * 8))
FRAME = pa.Table.from_pylist([event for number, one in enumerate(STREAM) for event in events_of(one, number)])


def test_a_frame_learned_in_parts_and_saved_gives_what_the_pipeline_gives(tmp_path):
    model = CoClustering(slice="1m").learn(FRAME[:5000])
    assert 0 < len(model.memberships()) < 200
    model.save(tmp_path)
    model = CoClustering.load(tmp_path).learn(FRAME[5000:])
    run = Run().simulated(STREAM).finish()
    assert model.memberships().to_pydict() == run.pipeline.memberships()
    assert msgspec.to_builtins(model.change_points()) == run["change-points"] != []


def test_the_plot_shows_ids_as_text():
    hostile = FRAME.set_column(0, "row", pa.array([f"<b>{row}" for row in FRAME["row"].to_pylist()]))
    volume, *_, changes, blocks = CoClustering().learn(hostile).plot().data
    assert len(volume.x) == 36 and len(changes.x) > 0
    assert all(label.startswith("&lt;b&gt;") for label in blocks.y)
    assert CoClustering().plot().data
