import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import hashlib, pathlib, streams
from gingham.schemas.loading import load_settings
from gingham.state.records import snapshot
settings = load_settings(pathlib.Path("g.toml"), environment={})
for name, events in [("ratings", streams.ratings(5000)), ("counts", streams.counts(16_000))]:
    pipeline, _ = streams.undisturbed(settings, name, streams.messages_of(events))
    print(hashlib.sha256(b"".join(value for _, value in snapshot(pipeline))).hexdigest())
"""


def test_a_process_that_compiles_the_kernels_learns_the_same_bits_as_one_that_loads_them(tmp_path):
    (tmp_path / "g.toml").write_text('[pipelines.ratings]\n[pipelines.counts]\nslice = "1d"')
    places = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(Path(__file__).parents[1])}
    compiled, loaded = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=os.environ | places)
        for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert len(compiled.split()) == 2 and compiled == loaded
