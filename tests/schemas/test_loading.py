import pytest

from gingham.agents.topics import plan
from gingham.schemas.errors import GinghamError
from gingham.schemas.loading import load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, flags=None, **environment):
        (tmp_path / "g.toml").write_text(text)
        return load_settings(tmp_path / "g.toml", flags or {}, environment)

    return load


def test_there_are_two_pipelines_unless_the_file_names_some(load):
    assert list(load("").pipelines) == ["ratings", "counts"]
    assert list(load('[pipelines.shop]\nkind = "ratings"').pipelines) == ["shop"]


def test_variables_override_the_file_and_flags_override_both(load):
    text = '[kafka]\nbroker = "file:1"\n[pipelines.my-shop]\nkind = "ratings"'
    assert load(text, {"kafka.broker": None}).kafka.broker == "file:1"
    for variable in ("GINGHAM_BROKER", "GINGHAM_KAFKA_BROKER", "GINGHAM_KAFKA__BROKER"):
        assert load(text, **{variable: "env:1"}).kafka.broker == "env:1"
    assert load(text, {"kafka.broker": "flag:1"}, GINGHAM_BROKER="env:1").kafka.broker == "flag:1"
    shop = load(text, GINGHAM_PIPELINES_MY_SHOP_FIELDS='{user = "u"}', GINGHAM_PORT="tcp://x").pipelines[
        "my-shop"
    ]
    assert shop.fields == {"user": "u"}


@pytest.mark.parametrize("password", ["123", "true", "[1]", "{}", "null"])
def test_a_password_is_text_whatever_it_looks_like(load, password):
    kafka = load("", GINGHAM_KAFKA_USERNAME="u", GINGHAM_KAFKA_PASSWORD=password).kafka
    assert kafka.password == password


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ('[kafka]\nbrokers = "a"', {}, "kafka.brokers. Did you mean broker"),
        ('[pipelines.counts]\nslise = "1m"', {}, "Did you mean slice"),
        ("[pipeline.ratings]", {}, "Did you mean pipelines"),
        ("[pipelines.shop]", {}, 'needs kind = "ratings"'),
        ('[pipelines."../x"]\nkind = "counts"', {}, "only letters"),
        ("[pipelines.ratings]\nscale = 5", {}, "pipelines.ratings.scale: Expected `str"),
        ("[pipelines.ratings]\ntopics = { changelog = false }", {}, "cannot be turned off"),
        ('[pipelines.ratings]\ntopics = { prediction = "p" }', {}, "no topic 'prediction'"),
        ('[pipelines.ratings]\ntopics = { predictions = "ratings" }', {}, "named twice"),
        ("[pipelines.counts]\nshards = 4", {}, "Set shards = 1"),
        ("kafka = 1", {"GINGHAM_BROKER": "a"}, "kafka must be a table"),
        ("[kafka", {}, "line 1|end of document"),
        ("", {"GINGHAM_KAFKA_BROKR": "a"}, "Did you mean GINGHAM_KAFKA_BROKER"),
    ],
)
def test_a_mistake_is_named(load, text, environment, message):
    with pytest.raises(GinghamError, match=message):
        plan(load(text, **environment))


def test_each_flag_has_a_variable_of_its_name():
    given = {"BROKER": "b:1", "NAMESPACE": "n", "HTTP": "localhost:2", "DATA_DIR": "d"}
    found = load_settings(environment={f"GINGHAM_{name}": value for name, value in given.items()})
    assert [found.kafka.broker, found.kafka.namespace, found.http.address, found.data_dir] == [
        *given.values()
    ]
