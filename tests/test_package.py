import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["schemas", "models", "state", "pipelines", "agents", "web", "cli"]


def test_the_wheel_holds_every_source_file_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "*-data")
    )
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = [path for folder in FOLDERS for path in (source / folder).rglob("*") if path.is_file()]
    assert packed == {"gingham/__init__.py", "gingham/py.typed"} | {
        f"gingham/{path.relative_to(source)}" for path in files
    }


def test_importing_the_state_helpers_does_not_load_the_compiler():
    check = "import sys, gingham.models.stateful; sys.exit('numba' in sys.modules or 'scipy' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", check], check=True)
