import gzip
import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlencode

import msgpack
import pytest
from http_peers import HOSTILE_IDS, TOKEN, ask
from programs import program
from rig import eventually

from gingham.web.api import ROUTES

ROOT = Path(__file__).parents[2]


def items(answer):
    assert answer.status == 200, answer.text
    return [entry["item"] for entry in answer.json["items"]]


def rated(user, item="i1", rating=4):
    return {"user": user, "item": item, "rating": rating}


@pytest.mark.parametrize(
    "path",
    [
        "ratings/users/u1/recommendations?n=5&explain=true",
        "ratings/users/u1/predictions?item=i1&item=i2",
        "ratings/items/i1/similar",
        "ratings/trending",
        "ratings/recommendations?item=i1",
        "counts/clusters",
        "counts/change-points",
    ],
)
def test_either_worker_gives_the_same_answer(site, path):
    first, second = (ask(worker, f"/v1/{path}") for worker in site.workers)
    assert (first.status, second.status) == (200, 200)
    assert first.json == second.json
    assert first.json


def test_status_is_the_committed_one_on_owner_and_standby(site):
    status = site.rig.drain()
    eventually(lambda: all(ask(worker, "/v1/ratings/status").json == status for worker in site.workers), 10)
    assert status["events"] >= 3000
    assert ask(site.standby, "/v1/ratings/progress").json.items() >= {"role": "standby", "lag": 0}.items()


def test_lists_are_paged_and_filtered(site):
    def listed(query):
        return items(ask(site.standby, f"/v1/ratings/users/u1/recommendations?{query}"))

    best = listed("")
    assert len(best) == 10
    assert listed("n=3&offset=2") == best[2:5]
    assert listed(urlencode({"n": 2, "exclude": best[:2]}, doseq=True)) == best[2:4]
    assert {int(item[1:]) % 3 for item in listed("n=30&category=c0&category=c2")} == {0, 2}
    assert ask(site.owner, "/v1/ratings/users/nobody/recommendations").json["source"] == "trending"


@pytest.mark.parametrize("user", HOSTILE_IDS)
def test_any_id_survives_the_path_and_the_forwarding(site, user):
    answer = ask(site.standby, f"/v1/ratings/users/{quote(user, safe='')}/recommendations").json
    assert (answer["user"], answer["source"]) == (user, "personal")
    asked = ask(site.standby, f"/v1/ratings/users/-/predictions?{urlencode({'user': '..', 'item': user})}")
    assert (asked.json["user"], items(asked)) == ("..", [user])


@pytest.mark.parametrize(
    ("request_line", "status", "words"),
    [
        ("GET /v1/rating/status", 404, "This worker has ratings, counts, shop"),
        ("GET /v1/counts/trending", 404, "counts is a counts pipeline"),
        ("GET /v1/ratings/users/a/b/recommendations", 404, "write a slash as %2F"),
        ("PUT /v1/ratings/events", 405, "does not take that method"),
        ("GET /v1/ratings/trending?n=many", 400, "n: Expected `int`"),
        ("GET /v1/ratings/trending?n=1001", 400, "<= 1000"),
        ("GET /v1/ratings/trending?n=1&n=2", 400, "n is given twice"),
        ("GET /v1/ratings/trending?n=9&offset=9999", 400, "within the first 10,000"),
        ("GET /v1/ratings/trending?categories=a", 400, "Did you mean category?"),
        ("GET /v1/ratings/users/u1/predictions", 400, "add the parameter `item`"),
        ("DELETE /v1/ratings/users/u1?user=u2", 400, "user is given twice"),
        ("DELETE /v1/ratings/users/u1?item=i1", 400, "no parameter 'item'"),
        (f"DELETE /v1/ratings/users/{'u' * 257}", 400, "<= 256"),
        ("DELETE /v1/ratings/users/caf%E9", 400, "UTF-8"),
        ("POST /v1/ratings/events", 400, "the body is empty"),
    ],
)
def test_a_bad_request_is_told_the_cause(site, request_line, status, words):
    method, path = request_line.split()
    answer = ask(site.standby, path, method)
    assert answer.status == status
    assert words in answer.json["error"]


def test_only_the_probes_answer_without_the_token(site):
    for route in ROUTES:
        answer = ask(site.owner, re.sub(r"\{\w+\}", "ratings", route.path), route.method, token="wrong")
        assert answer.status == (200 if route.path in ("/healthz", "/readyz") else 401), route.path
    assert ask(site.owner, "/no/such/route", token=None).status == 401


def test_the_token_reaches_no_log_page_or_error(site):
    host, port = site.owner.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as raw:
        raw.sendall(f"GET / HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\0\r\n\r\n".encode())
        assert b" 400 " in raw.recv(100)
    pages = [ask(site.owner, path).text for path in ("/", "/metrics", "/openapi.json", "/asyncapi.json")]
    for text in (*pages, *(worker.log for worker in site.workers)):
        assert TOKEN not in text
        assert "s3cret" not in text


def test_a_query_is_never_passed_on_twice_nor_answered_for_another_deployment(site):
    changelog = site.rig.topic("ratings.changelog")
    assert ask(site.owner, "/v1/ratings/trending", Gingham_Forwarded=changelog).status == 200
    for worker, name in ((site.standby, changelog), (site.owner, "staging.ratings.changelog")):
        answer = ask(worker, "/v1/ratings/trending", Gingham_Forwarded=name)
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")


def test_posted_events_are_learned_and_a_bad_one_rejects_only_itself(site):
    body = [rated("poster"), rated("poster", "i2", 7), rated("poster", "i3")]
    answer = ask(site.standby, "/v1/ratings/events?wait=true", "POST", body)
    assert answer.status == 202
    assert answer.json.items() >= {"queued": 2, "rejected": 1, "applied": True}.items()
    assert answer.json["problems"][0]["index"] == 1
    assert items(ask(site.standby, "/v1/ratings/users/poster/ratings")) == ["i3", "i1"]
    assert "rating 7 is outside" in ask(site.standby, "/v1/ratings/rejections").json[0]["reason"]


def test_a_body_may_be_messagepack_or_gzipped(site):
    path = "/v1/ratings/events?wait=true"
    ask(site.owner, path, "POST", msgpack.packb(rated("packer")))
    zipped = gzip.compress(json.dumps(rated("packer", "i2")).encode())
    ask(site.owner, path, "POST", zipped, Content_Encoding="gzip")
    assert items(ask(site.owner, "/v1/ratings/users/packer/ratings")) == ["i2", "i1"]
    assert ask(site.owner, path, "POST", b"not gzip", Content_Encoding="gzip").status == 400


def test_a_body_with_nothing_to_learn_or_past_the_limit_is_not_sent(site):
    topic = site.rig.topic("ratings"), 0
    end = site.rig.cluster.ends([topic])
    for body in (b"{", {"userId": 1}, b"[" * 100_000):
        assert ask(site.owner, "/v1/ratings/events", "POST", body).status == 400
    assert ask(site.owner, "/v1/ratings/events", "POST", b" " * 1_000_001).status == 413
    swollen = gzip.compress(b" " * 20_000_000)
    assert ask(site.owner, "/v1/ratings/events", "POST", swollen, Content_Encoding="gzip").status == 413
    assert site.rig.cluster.ends([topic]) == end


def test_posts_at_once_each_get_their_own_receipt(site):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: ask(site.owner, "/v1/shop/events", "POST", {"event": n}), range(40))
        assert len({answer.json["offset"] for answer in answers}) == 40


def test_an_item_hidden_over_http_leaves_the_lists(site):
    (best,) = items(ask(site.owner, "/v1/ratings/trending?n=1&category=c1"))
    ask(site.standby, "/v1/ratings/items?wait=true", "POST", {"item": best, "hidden": True})
    assert best not in items(ask(site.owner, "/v1/ratings/trending?n=1000"))
    assert "turned off" in ask(site.owner, "/v1/shop/items", "POST", {"item": best}).json["error"]


def test_one_call_erases_a_user_whatever_the_fields_and_the_filter(site):
    worker, user = site.standby, "/v1/shop/users/ann%2Fb"
    theirs = [
        {"event": event, "userId": "ann/b", "properties": {"sku": event, "stars": 5}}
        for event in ("Rated", "Seen")
    ]
    answer = ask(worker, "/v1/shop/events", "POST", theirs).json
    assert (answer["queued"], answer["skipped"]) == (1, 1)
    ask(worker, "/v1/shop/events?wait=1", "POST", ["gingham", rated("ann/b", "a"), rated("ann/b", "b")])
    assert items(ask(worker, f"{user}/ratings")) == ["b", "a", "Rated"]
    ask(worker, f"{user}/ratings/a", "DELETE")
    ask(worker, "/v1/shop/items/b", "DELETE")
    assert items(ask(worker, f"{user}/ratings")) == ["Rated"]
    assert b"ann/b" in b"".join(site.rig.state("shop").values())

    erased = ask(worker, user, "DELETE")
    assert (erased.status, erased.json["applied"], erased.json["purged_within"]) == (202, True, 90_000)
    assert items(ask(worker, f"{user}/ratings")) == []
    assert b"ann/b" not in b"".join(site.rig.state("shop").values())
    assert site.rig.read("shop.recommendations")[-1] is None


def test_metrics_pass_promtool_and_hold_all_that_the_rules_and_grafana_use(site):
    status = site.rig.drain()
    text = ask(site.owner, "/metrics").text
    assert f'gingham_events_total{{pipeline="ratings"}} {status["events"]}.0' in text
    assert 'gingham_owner{pipeline="ratings"} 0.0' in ask(site.standby, "/metrics").text
    for file in ("prometheus/rules.yml", "grafana/dashboards/gingham.json"):
        used = set(re.findall(r"(?:gingham|process)_\w+", (ROOT / "docker" / file).read_text()))
        assert used <= set(re.findall(r"(?m)^\w+", text))
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_catching_up_on_old_change_points_pages_nobody(site):
    assert site.rig.read("counts.change-points")
    stale = re.compile(r'outcome="stale",pipeline="counts",target="webhook"\} [1-9]')
    eventually(lambda: any(stale.search(ask(worker, "/metrics").text) for worker in site.workers), 20)
    assert not site.webhook.taken


def test_the_examples_run(site, broker, monkeypatch):
    def example(name, *arguments):
        return [sys.executable, ROOT / "examples" / name, *arguments]

    monkeypatch.setenv("GINGHAM_HTTP_TOKEN", TOKEN)
    subprocess.run(example("producer.py", broker, site.rig.topic("ratings")), check=True)
    printed = subprocess.check_output(example("over_http.py", site.standby.url), text=True)
    assert re.fullmatch(r"Posted: 4\nRecommended \(personal\): \[.+\]\nErased: True\n", printed)
    command = example("subscriber.py", broker, site.rig.topic("ratings.recommendations"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert "'visitor/1' was erased\n" in subscriber.stdout
        finally:
            subscriber.kill()


def test_the_guide_names_every_route():
    guide = (ROOT / "docs/consumers.md").read_text()
    for route in ROUTES:
        path = route.path.removeprefix("/v1/{pipeline}/")
        assert path == "/plotly.js" or f"`{route.method} {path}`" in guide
