import socket
import subprocess

import psutil
import pytest
from rig import GINGHAM, Rig, eventually

from gingham.cli import java
from gingham.cli.broker import LocalKafka, free_port, is_listening, woken_kafka
from gingham.schemas.errors import GinghamError
from gingham.schemas.settings import Settings


def test_the_broker_is_on_loopback_dies_with_its_parent_and_keeps_its_topics(tmp_path, monkeypatch):
    port = free_port()
    command = [*GINGHAM, "broker", "--port", str(port), "--data-dir", str(tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        try:
            assert any("listening" in line for line in parent.stderr)
            rig = Rig(f"127.0.0.1:{port}", "kept", tmp_path)
            rig.produce("ratings", [1, 2])
            with pytest.raises(GinghamError, match="in use by another gingham"), LocalKafka(tmp_path, 0):
                pass
            children = psutil.Process(parent.pid).children(recursive=True)
            hosts = {held.laddr.ip for child in children for held in child.net_connections()}
            assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
        finally:
            parent.kill()
    eventually(lambda: not is_listening(port))
    monkeypatch.setattr("gingham.cli.broker.LOCAL_PORT", port)
    # As `reset` wakes it. The second finds it awake.
    with woken_kafka(Settings(data_dir=str(tmp_path))), woken_kafka(Settings(data_dir=str(tmp_path))):
        eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
        assert Rig(f"127.0.0.1:{port}", "kept", tmp_path).read("ratings") == [1, 2]


def test_a_taken_port_is_named_with_its_cure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(GinghamError, match=f"--broker 127.0.0.1:{port}"), LocalKafka(tmp_path, port):
            pass


def test_a_bare_install_with_an_old_java_says_how_to_get_one(tmp_path, monkeypatch):
    (tmp_path / "java").write_text("""#!/bin/sh\necho 'openjdk version "1.8.0_392"' >&2""")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(java, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(java, "find_spec", lambda _: None)
    with pytest.raises(GinghamError, match=r"Java 17 or later.*`demo` extra"):
        java.java()
