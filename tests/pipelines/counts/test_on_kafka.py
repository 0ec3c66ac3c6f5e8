from count_streams import Run, events_of
from rig import eventually

from gingham.models.counts.simulation import paper_stream


def test_the_papers_stream_over_three_partitions_gives_what_a_file_gives(rig):
    stream = list(paper_stream(seed=1, slices=40, shape=(150, 100)))
    expected = Run().simulated(stream)
    rig.configure('[pipelines.counts]\nkind = "counts"\n')
    rig.create("counts", partitions=3)
    events = [event for number, one in enumerate(stream) for event in events_of(one, number)]
    rig.start().ready()
    rig.produce("counts", [events[k : k + 2000] for k in range(0, len(events), 2000)])
    eventually(lambda: len(rig.read("counts.clusters")) == 39)
    for topic in ("clusters", "memberships", "change-points"):
        assert rig.read(f"counts.{topic}") == expected[topic] != []
