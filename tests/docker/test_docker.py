import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from programs import program

from gingham.cli.java import KAFKA_VERSION
from gingham.cli.options import Where
from gingham.schemas.errors import GinghamError
from gingham.web.guard import Guard

ROOT = Path(__file__).parents[2]
DOCKER = ROOT / "docker"


def run(*command, **environment):
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def promtool(*arguments):
    done = run(program("promtool"), *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alert_rules_fire_on_trouble_and_only_then():
    promtool("check", "config", "--syntax-only", DOCKER / "prometheus/prometheus.yml")
    promtool("test", "rules", Path(__file__).with_name("rules_cases.yml"))


def test_grafanas_queries_are_promql(tmp_path):
    panels = json.loads((DOCKER / "grafana/dashboards/gingham.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    ]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.json")


def test_the_compose_file_is_valid_demands_a_token_and_publishes_only_on_loopback():
    has_plugin = shutil.which("docker") and run("docker", "compose", "version").returncode == 0
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    command = [*compose, "-f", DOCKER / "compose.yaml", "config"]
    assert "long random string" in run(*command, GINGHAM_HTTP_TOKEN="").stderr
    done = run(*command, GINGHAM_HTTP_TOKEN="x")
    assert done.returncode == 0, done.stderr
    assert f"apache/kafka:{KAFKA_VERSION}" in done.stdout
    assert set(re.findall(r'ports: \["([^:]+)', (DOCKER / "compose.yaml").read_text())) == {"127.0.0.1"}


def test_the_image_demands_a_broker_and_a_token(monkeypatch):
    for name, value in re.findall(r"(GINGHAM_\w+)=(\S+)", (DOCKER / "Dockerfile").read_text()):
        monkeypatch.setenv(name, value)
    with pytest.raises(GinghamError, match="Set GINGHAM_BROKER"):
        Where().settings()
    with pytest.raises(GinghamError, match="Set GINGHAM_HTTP_TOKEN"):
        Guard(Where(config=DOCKER / "gingham.toml", broker="kafka:19092").settings().http)


def test_the_build_gets_every_package():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    kept = (DOCKER / "Dockerfile.dockerignore").read_text().splitlines()
    assert {f"!{package.split('.')[1]}" for package in packages if "." in package} <= set(kept)


def as_in_the_image(script, *arguments):
    """Run a script where the packages that the image lacks cannot be imported."""
    deleted = re.findall(r"^[\w/]+$", (DOCKER / "unused.txt").read_text(), re.M)
    absent = dict.fromkeys(["pyarrow", "jgo", "plotly", *(path.replace("/", ".") for path in deleted)])
    return run(sys.executable, "-c", f"import sys; sys.modules.update({absent})\n{script}", *arguments)


def test_a_worker_needs_nothing_that_the_image_leaves_out():
    done = as_in_the_image((DOCKER / "load.py").read_text())
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["send ratings r.csv", "check ratings r.csv", "export ratings --out ."])
def test_a_command_that_the_image_leaves_out_says_so(command):
    done = as_in_the_image("from gingham.cli.main import main; main()", *command.split())
    assert done.stderr.startswith("gingham: ")
    assert "the Docker image leaves out" in done.stderr
