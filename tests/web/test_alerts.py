import asyncio
import json
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from count_streams import Run
from http_peers import ask, change
from programs import program
from rig import COUNTS, eventually

from gingham.agents.topics import Right, Topics
from gingham.cli import integrating
from gingham.cli.broker import free_port
from gingham.schemas.changes import ChangePoint
from gingham.schemas.errors import GinghamError
from gingham.schemas.loading import load_settings
from gingham.web.targets import DeliveryError, deliver

DAY = 86_400


def settings_with(**alerts):
    return load_settings(flags={f"alerts.{key}": value for key, value in alerts.items()}, environment={})


def send(target, message, **alerts):
    asyncio.run(deliver(settings_with(**alerts), target, msgspec.convert(message, ChangePoint)))


@pytest.fixture
def alertmanager(tmp_path):
    (tmp_path / "am.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus-alertmanager", "alertmanager"), "--cluster.listen-address="]
    command += [
        f"--config.file={tmp_path}/am.yml",
        f"--storage.path={tmp_path}",
        f"--web.listen-address={address}",
    ]
    server = SimpleNamespace(url=f"http://{address}")
    server.firing = lambda: ask(server, "/api/v2/alerts").json

    def is_up():
        try:
            return ask(server, "/-/ready").status == 200
        except OSError:
            return False

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_up, 20)
            yield server
        finally:
            process.kill()


def test_an_id_in_a_chat_message_is_neither_a_link_nor_a_call_to_the_channel(webhook):
    summary = "<!channel> <http://127.0.0.1|here> & @everyone, *bold*"
    send(
        "webhook", change("c1", summary=summary), webhook=webhook.url, dashboard_url="http://localhost:6066/"
    )
    (message,) = webhook.taken
    assert not re.search("<|>|@everyone", message["text"])
    assert message["mrkdwn"] is False
    assert message["text"].endswith("http://localhost:6066/#counts/c1")
    assert message["change_point"]["summary"] == summary


@pytest.mark.parametrize(("status", "hopeless"), [(302, False), (400, True), (404, False), (503, False)])
def test_only_success_counts_as_delivered(webhook, status, hopeless):
    webhook.status = status
    with pytest.raises(DeliveryError, match=str(status)) as raised:
        send("webhook", change("c1"), webhook=webhook.url)
    assert raised.value.hopeless == hopeless


def test_alertmanager_takes_a_repeat_as_the_same_alert_and_resolves_it_by_itself(alertmanager):
    for _ in range(2):
        alerts = {"alertmanager": alertmanager.url, "resolve_after": "2s", "labels": {"team": "shop"}}
        send("alertmanager", change("c1"), **alerts)
    (alert,) = alertmanager.firing()
    assert alert["labels"].items() >= {"id": "c1", "pipeline": "counts", "team": "shop"}.items()
    assert alert["annotations"]["summary"] == "Volume rose."
    eventually(lambda: not alertmanager.firing(), 10)


def test_one_command_tries_every_target_and_keeps_their_addresses_secret(webhook, alertmanager, monkeypatch):
    monkeypatch.setenv("GINGHAM_ALERTS_ALERTMANAGER", alertmanager.url)
    monkeypatch.setenv("GINGHAM_ALERTS_WEBHOOK", f"http://me:s3cret@127.0.0.1:{free_port()}/s3cret")
    with pytest.raises(GinghamError, match="the webhook did not take") as raised:
        integrating.test_alert(None)
    assert "s3cret" not in str(raised.value) + repr(load_settings())
    assert len(alertmanager.firing()) == 1
    monkeypatch.setenv("GINGHAM_ALERTS_WEBHOOK", webhook.url)
    integrating.test_alert(None)
    assert "test alert" in webhook.taken[0]["text"]


@pytest.mark.parametrize("url", ["hooks.example/s3cret", "ftp://example/s3cret", "http://example:s3cret/"])
def test_a_mistyped_address_is_named_but_not_shown(url):
    with pytest.raises(GinghamError, match="webhook must be") as raised:
        settings_with(webhook=url)
    assert "s3cret" not in str(raised.value)


def test_alerts_add_the_rights_that_they_need():
    plain = Topics(settings_with(), "counts").rights()
    alerted = settings_with(webhook="http://localhost/", pipelines=["counts"])
    assert set(Topics(alerted, "counts").rights()) - set(plain) == {
        Right("topic", "counts.change-points", ("Read",)),
        Right("group", "gingham.counts.webhook", ("Read",)),
    }
    assert not Topics(alerted, "ratings").alert_groups


@pytest.mark.parametrize(("surge", "early"), [(20, True), (45, False)])
def test_a_change_point_says_whether_the_pipeline_was_still_warming_up(surge, early):
    pipeline = Run().steady(range(surge)).steady(range(surge, surge + 8), size=200).pipeline
    assert {point.warming_up for point in pipeline.change_points()} == {early}
    assert (pipeline.status().warm_up < 1) == early


def test_live_change_points_arrive_once_through_an_outage_and_a_crash_and_old_ones_never(rig, webhook):
    def taken():
        return [message["id"] for message in webhook.taken]

    dead = f"http://127.0.0.1:{free_port()}"  # and a target that stays down delays no other
    rig.configure(
        f'{COUNTS}[alerts]\nwebhook = "{webhook.url}"\nalertmanager = "{dead}"\n[logs]\nformat = "json"'
    )
    first = rig.start("a").ready()
    second = rig.start("b").ready()
    others = [
        change("old", age=30 * DAY),
        change("theirs", pipeline="another"),
        change("early", warming_up=True),
        b"not JSON",
    ]
    rig.produce("counts.change-points", [*others, change("one")])
    eventually(taken)

    webhook.status = 500
    rig.produce("counts.change-points", [change("two"), change("three")])
    eventually(lambda: len(webhook.refused) >= 2)
    rig.produce("counts", [{"row": "r", "column": "c"}])
    assert rig.drain("counts")["events"] == 1
    metrics = ask(first, "/metrics").text
    assert 'gingham_alerts_total{outcome="stale",pipeline="counts",target="webhook"} 1.0' in metrics
    first.kill()

    webhook.status = 200
    while (answer := ask(second, "/v1/counts/clusters")).status != 200:
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        time.sleep(0.1)
    eventually(lambda: "three" in taken())
    assert taken() == ["one", "two", "three"]
    second.stop()
    entries = [json.loads(line) for line in (first.log + second.log).splitlines()]
    assert {"stale", "early", "sent", "retried"} <= {entry.get("outcome") for entry in entries}
    assert "s3cret" not in first.log + second.log + metrics


def test_the_guides_settings_load_and_it_names_every_key(tmp_path):
    guide = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    (tmp_path / "g.toml").write_text("".join(re.findall(r"(?s)```toml\n(.*?)```", guide)))
    settings = load_settings(tmp_path / "g.toml", environment={})
    assert list(settings.alerts.targets) == ["webhook", "alertmanager"]
    for key in settings.alerts.__struct_fields__:
        assert f"| `{key}` |" in guide
