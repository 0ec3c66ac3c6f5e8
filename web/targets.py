"""How a change point is put to a webhook and to Alertmanager."""

import html
import re
import time
from typing import Any

import aiohttp
from msgspec.json import encode

from ..schemas.changes import ChangePoint
from ..schemas.settings import Settings
from ..schemas.times import format_time, parse_duration
from .routes import JSON

PATIENCE = 10.0  # seconds for one attempt
HOPELESS = (400, 413, 422)  # the message itself is refused. Other statuses can be mended in the settings.
ALERTS_PATH = "/api/v2/alerts"


class DeliveryError(Exception):
    """Says what happened, and never where: a webhook's address is its password."""

    def __init__(self, cause: str, hopeless: bool = False, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.hopeless = hopeless
        self.retry_after = retry_after


async def deliver(settings: Settings, target: str, change: ChangePoint) -> None:
    """Make one attempt."""
    url = settings.alerts.targets[target]
    if target == "alertmanager":
        url = url.rstrip("/").removesuffix(ALERTS_PATH) + ALERTS_PATH
    body = encode([_alert(settings, change)] if target == "alertmanager" else _chat_message(settings, change))
    headers = {"Content-Type": JSON, "Idempotency-Key": settings.kafka.named(change.id)}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PATIENCE), trust_env=True) as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as reply,
        ):
            if not 200 <= reply.status < 300:
                wait = reply.headers.get("Retry-After", "")
                raise DeliveryError(
                    f"it answered {reply.status}",
                    reply.status in HOPELESS,
                    float(wait) if wait.isdecimal() else 0,
                )
    except TimeoutError:
        raise DeliveryError(f"it did not answer in {PATIENCE:.0f} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise DeliveryError(f"it cannot be reached ({type(error).__name__})") from None


def _chat_message(settings: Settings, change: ChangePoint) -> dict[str, Any]:
    """Slack shows `text`, and other programs can read the rest."""
    lines = [f"{settings.kafka.named(change.pipeline)}: {change.summary}", _link(settings, change)]
    # An id in the summary must not become a link or call a whole channel.
    text = html.escape("\n".join(filter(None, lines)), quote=False)
    text = re.sub(r"(?i)@(?=(all|channel|everyone|here)\b)", "@\N{ZERO WIDTH SPACE}", text)
    return {
        "text": text,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "id": change.id,
        "labels": _labels(settings, change),
        "change_point": change,
    }


def _alert(settings: Settings, change: ChangePoint) -> dict[str, Any]:
    """The labels make a repeat the same alert, and its end makes it resolve with no further message."""
    now = time.time()
    alert = {
        "labels": _labels(settings, change),
        "annotations": {"summary": change.summary, "began": change.time, "detected_at": change.detected_at},
        "startsAt": format_time(now),
        "endsAt": format_time(now + parse_duration(settings.alerts.resolve_after)),
    }
    return alert | ({"generatorURL": link} if (link := _link(settings, change)) else {})


def _labels(settings: Settings, change: ChangePoint) -> dict[str, str]:
    return {
        "alertname": "GinghamChangePoint",
        "severity": "warning" if change.kind == "change" else "info",
        **({"namespace": settings.kafka.namespace} if settings.kafka.namespace else {}),
        **settings.alerts.labels,
        "pipeline": change.pipeline,
        "kind": change.kind,
        "signals": ",".join(change.signals),
        "id": change.id,
    }


def _link(settings: Settings, change: ChangePoint) -> str | None:
    base = settings.alerts.dashboard_url
    return f"{base.rstrip('/')}/#{change.pipeline}/{change.id}" if base else None
