"""OpenAPI, AsyncAPI and JSON Schemas, generated from the routes and the types."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import msgspec

from ..agents.clients import address
from ..agents.topics import Topic, Topics
from ..schemas.changes import CHANGE_POINTS, ChangePoint
from ..schemas.counts import CLUSTERS, MEMBERSHIPS, Clusters, Membership
from ..schemas.events import MAX_EVENTS_IN_MESSAGE, DeadLetter
from ..schemas.http import Problem
from ..schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings
from ..schemas.ratings import PREDICTIONS, RECOMMENDATIONS
from ..schemas.ratings_answers import Estimate, Prediction, Recommendations
from ..schemas.reading import event_type, producer_names
from ..schemas.settings import Settings
from .routes import JSON, Route

Document = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"
OUTPUTS: dict[str, tuple[type, ...]] = {
    PREDICTIONS: (Prediction, Estimate),
    RECOMMENDATIONS: (Recommendations,),
    CLUSTERS: (Clusters,),
    MEMBERSHIPS: (Membership,),
    CHANGE_POINTS: (ChangePoint,),
    DEAD_LETTERS: (DeadLetter,),
}


class Components:
    """Gives out references to the schemas of types, and gathers what they refer to."""

    def __init__(self, prefix: str = "#/components/schemas/") -> None:
        self.schemas: Document = {}
        self._template = prefix + "{name}"

    def of(self, *types: Any) -> Document:
        """A schema that any one of the types satisfies."""
        schemas, named = msgspec.json.schema_components(types, ref_template=self._template)
        self.schemas |= named
        return schemas[0] if len(schemas) == 1 else {"anyOf": list(schemas)}

    def message(self, settings: PipelineSettings, role: str) -> Document:
        if role not in settings.inputs:
            return self.of(*OUTPUTS[role])
        event = self.of(
            settings.inputs[role] if producer_names(settings, role) else event_type(settings, role)
        )
        return {"anyOf": [event, {"type": "array", "items": event, "maxItems": MAX_EVENTS_IN_MESSAGE}]}


def openapi(settings: Settings, routes: Iterable[Route]) -> Document:
    """The routes that some pipeline of these settings has."""
    components = Components()
    paths: dict[str, Document] = {}
    for route in sorted(routes, key=lambda route: route.path):
        pipelines = {name: one for name, one in settings.pipelines.items() if isinstance(one, route.settings)}
        if pipelines:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, pipelines, components)
    return {
        "openapi": "3.1.0",
        "info": _info("Any worker answers for any pipeline. Percent-encode the ids in a path."),
        "security": [{"token": []}] if settings.http.token else [],
        "paths": paths,
        "components": {
            "schemas": components.schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def asyncapi(settings: Settings) -> Document:
    components = Components()
    channels: Document = {}
    operations = {}
    for name, chosen in settings.pipelines.items():
        topics = Topics(settings, name)
        for topic in (*topics.inputs, *topics.outputs):
            key = f"{name}-{topic.role}"
            key += f"-{len(channels)}" if key in channels else ""
            message = {"contentType": JSON, "payload": components.message(chosen, topic.role)}
            channels[key] = {
                "address": topic.name,
                "description": _describe(chosen, topic),
                "messages": {topic.role: message},
            }
            action = "receive" if topic.role in chosen.inputs else "send"
            operations[key] = {"action": action, "channel": {"$ref": f"#/channels/{key}"}}
    server = {
        "host": address(settings.kafka),
        "protocol": "kafka-secure" if settings.kafka.encrypted else "kafka",
    }
    return {
        "asyncapi": "3.0.0",
        "info": _info("The topics that gingham reads and writes."),
        "servers": {"kafka": server},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": components.schemas},
    }


def json_schemas(settings: PipelineSettings) -> dict[str, Document]:
    """The schema of each topic's messages, whole in itself, by the topic's role."""
    schemas = {}
    for role in (*settings.inputs, *settings.outputs):
        components = Components("#/$defs/")
        schemas[role] = {
            "$schema": DIALECT,
            **components.message(settings, role),
            "$defs": components.schemas,
        }
    return schemas


def _operation(route: Route, pipelines: dict[str, Any], components: Components) -> Document:
    summary, _, description = (inspect.getdoc(route.function) or "").partition("\n\n")
    answer = components.of(*route.answers) if route.media_type == JSON else {"type": "string"}
    problem = answer if route.open else components.of(Problem)
    operation = {
        "operationId": route.name,
        "summary": summary,
        "description": description,
        "parameters": _parameters(route, list(pipelines)),
        "responses": {
            str(route.status): {"description": summary, "content": {route.media_type: {"schema": answer}}},
            "default": {"description": "An error.", "content": {JSON: {"schema": problem}}},
        },
    }
    if route.body:
        bodies = {chosen.kind: components.message(chosen, route.body) for chosen in pipelines.values()}
        schema = {"anyOf": [option for body in bodies.values() for option in body["anyOf"]]}
        operation["requestBody"] = {"required": True, "content": {JSON: {"schema": schema}}}
    return operation | ({"security": []} if route.open else {})


def _parameters(route: Route, pipelines: list[str]) -> list[Document]:
    (declared,) = msgspec.json.schema_components([route.parameters])[1].values()
    schemas = declared["properties"]
    if "{pipeline}" in route.path:
        schemas = {"pipeline": {"type": "string", "enum": pipelines, "description": "Its name."}} | schemas
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in route.path else "query",
            "required": name in ("pipeline", *declared["required"]),
            "description": schema.pop("description", ""),
            "schema": schema,
        }
        for name, schema in schemas.items()
    ]


def _describe(settings: PipelineSettings, topic: Topic) -> str:
    notes = ["An event or an array of events, in JSON or MessagePack."]
    if topic.role in settings.outputs:
        notes = ["Written in transactions: read it with isolation.level=read_committed."]
    if topic.role in settings.compacted:
        notes.append("It is compacted, so every message has a key.")
    if topic.role == EVENTS:
        notes += [f"Producers give `{name}` as `{path}`." for name, path in producer_names(settings).items()]
    return " ".join(notes)


def _info(description: str) -> Document:
    return {"title": "gingham", "version": version("gingham"), "description": description}
