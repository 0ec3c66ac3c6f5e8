"""The commands for those who connect other systems to gingham."""

import asyncio
import time
from pathlib import Path

import msgspec

from ..schemas.changes import ChangePoint
from ..schemas.errors import GinghamError
from ..schemas.loading import load_settings
from ..schemas.times import format_time
from ..web import documents
from ..web.api import ROUTES
from ..web.targets import DeliveryError, deliver


def test_alert(config: Path | None) -> None:
    settings = load_settings(config)
    if not settings.alerts.targets:
        raise GinghamError(
            "there is nowhere to send alerts. Set webhook or alertmanager under [alerts], "
            "or GINGHAM_ALERTS_WEBHOOK or GINGHAM_ALERTS_ALERTMANAGER."
        )
    now = format_time(time.time())
    change = ChangePoint(
        id=f"test-{time.time_ns()}",
        pipeline=next(filter(settings.alerts.covers, settings.pipelines), "test"),
        kind="change",
        time=now,
        detected_at=now,
        signals=["test"],
        probability=1.0,
        directions={},
        before={},
        after={},
        drivers=[],
        summary="This is a test alert from gingham. Nothing has changed.",
    )
    failures = []
    for target in settings.alerts.targets:
        try:
            asyncio.run(deliver(settings, target, change))
            print(f"The {target} took the test alert.")
        except DeliveryError as error:
            failures.append(f"the {target} did not take the test alert: {error}. Check alerts.{target}.")
    if failures:
        raise GinghamError(" Also, ".join(failures))


def schemas(folder: Path, config: Path | None) -> None:
    settings = load_settings(config)
    files = {"openapi": documents.openapi(settings, ROUTES), "asyncapi": documents.asyncapi(settings)}
    for name, chosen in settings.pipelines.items():
        files |= {f"{name}.{role}.schema": schema for role, schema in documents.json_schemas(chosen).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, document in files.items():
            (folder / f"{name}.json").write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    except OSError as error:
        raise GinghamError(f"cannot write to {folder}: {error.strerror}") from None
    print(f"Wrote {len(files)} files to {folder}.")
