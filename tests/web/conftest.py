import random
from types import SimpleNamespace

import pytest
from http_peers import HOSTILE_IDS, TOKEN, Webhook
from rating_streams import stream
from rig import COUNTS, RATINGS, Rig, eventually

from gingham.agents.topics import plan

DAY = 86_400
SHOP = """
[pipelines.shop]
kind = "ratings"
fields = { user = "userId", item = "properties.sku", rating = "properties.stars" }
filter = { event = "Rated" }
topics = { items = false }
"""


@pytest.fixture(scope="session")
def hostile_counts():
    """Two blocks of hostile ids over 70 days, whose volume leaps on the 50th."""
    chance = random.Random(0)
    return [
        {"row": row, "column": column, "time": 1.6e9 + day * DAY, "count": chance.randint(4, 8) * surge}
        for day in range(70)
        for r, row in enumerate(HOSTILE_IDS)
        for c, column in enumerate(HOSTILE_IDS)
        if r % 2 == c % 2 and (surge := 12 if day >= 50 and r < 4 else 1)
    ]


@pytest.fixture(scope="session")
def hostile_ratings():
    """A stream that ends with each hostile id rating the five before it, and in which they are items too."""
    last = stream()[-1]["time"]
    return [
        *stream(),
        *(
            {"user": user, "item": HOSTILE_IDS[at - back], "rating": 5, "time": last}
            for at, user in enumerate(HOSTILE_IDS)
            for back in range(5)
        ),
    ]


@pytest.fixture(scope="session")
def site(broker, tmp_path_factory, hostile_ratings, hostile_counts):
    """Two workers behind a token, after some events. Each owns some of the pipelines."""
    with Webhook() as webhook, Rig(broker, "site", tmp_path_factory.mktemp("site"), kafka="") as rig:
        tables = f'[http]\ntoken = "{TOKEN}"\n[alerts]\nwebhook = "{webhook.url}"\n[logs]\nlevel = "debug"\n'
        rig.configure(RATINGS + COUNTS + SHOP + tables)
        rig.cluster.create_missing([topic for topics in plan(rig.settings).values() for topic in topics.all])
        workers = rig.start("a"), rig.start("b")
        rig.produce("ratings.items", [{"item": f"i{n}", "categories": [f"c{n % 3}"]} for n in range(200)])
        rig.produce("ratings.items", [{"item": name, "title": f"{name}!"} for name in HOSTILE_IDS])
        rig.produce("ratings", [hostile_ratings, {"user": "u", "item": "i", "rating": 9}])
        rig.produce("ratings.requests", [{"id": 1, "user": "u1", "items": ["i1", "new"]}])
        rig.produce("counts", [hostile_counts, {"row": "r", "column": "c", "time": HOSTILE_IDS[2]}])
        eventually(lambda: {rig.owner(name) for name in rig.settings.pipelines} == set(workers))
        for name in rig.settings.pipelines:
            rig.drain(name)
        eventually(lambda: rig.drain("counts")["slices"] == 69)
        for worker in workers:
            worker.ready()
        owner = rig.owner()
        standby = next(worker for worker in workers if worker is not owner)
        yield SimpleNamespace(rig=rig, workers=workers, owner=owner, standby=standby, webhook=webhook)
