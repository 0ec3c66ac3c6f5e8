import json

import pytest
from http_peers import ask
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate
from rating_streams import stream

from gingham.cli import integrating

REQUESTS = {
    "post_events": {"body": {"user": "d", "item": "i1", "rating": 1}},
    "post_items": {"body": {"item": "i1", "title": "One"}},
    "predictions": {"query": "?item=i1&item=new"},
    "recommendations": {"query": "?explain=true"},
    "erase_user": {"user": "nobody"},
    "erase_rating": {"user": "nobody"},
    "erase_item": {"item": "nothing"},
}


def check(document, schema, value):
    """`schema` may refer to the document's components."""
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def test_every_documented_route_answers_as_documented(site):
    document = ask(site.owner, "/openapi.json").json
    validate(document)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            given = {"user": "u1", "item": "i1", "topic": "events"} | REQUESTS.get(
                operation["operationId"], {}
            )
            names = operation["parameters"][0]["schema"]["enum"] if "{pipeline}" in path else [None]
            for name in names[:1] if "body" in given else names:
                target = path.format(pipeline=name, **given) + given.get("query", "")
                answer = ask(site.standby, target, method.upper(), given.get("body"))
                ((media_type, content),) = operation["responses"][str(answer.status)]["content"].items()
                assert answer.headers["Content-Type"].startswith(media_type)
                check(document, content["schema"], answer.json if "json" in media_type else answer.text)
            if "body" in given:
                check(
                    document, operation["requestBody"]["content"]["application/json"]["schema"], given["body"]
                )


@pytest.mark.parametrize(
    "topic",
    [
        *(f"ratings.{suffix}" for suffix in ("predictions", "recommendations", "dead-letters")),
        *(f"counts.{suffix}" for suffix in ("clusters", "memberships", "change-points", "dead-letters")),
    ],
)
def test_real_outputs_satisfy_their_schemas(site, topic):
    name, suffix = topic.split(".")
    messages = [message for message in site.rig.read(topic) if message]
    assert messages
    schema = ask(site.owner, f"/v1/{name}/schemas/{suffix}").json
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    for message in messages[:: len(messages) // 100 + 1] + [one for one in messages if "source" in one][:50]:
        validator.validate(message)
    assert not validator.is_valid({})

    document = ask(site.owner, "/asyncapi.json").json
    channel = document["channels"][f"{name}-{suffix}"]
    assert channel["address"] == site.rig.topic(topic)
    check(document, channel["messages"][suffix]["payload"], messages[-1])


def test_the_command_writes_the_documents_with_no_worker(tmp_path):
    integrating.schemas(tmp_path, None)
    validate(json.loads((tmp_path / "openapi.json").read_text()))
    validator = Draft202012Validator(json.loads((tmp_path / "ratings.events.schema.json").read_text()))
    validator.validate(stream()[0])
    validator.validate(list(stream()[:3]))
    with pytest.raises(ValidationError):
        validator.validate({"user": "u" * 257, "item": "i", "rating": 1})
