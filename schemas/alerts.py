"""The settings for what a worker tells its operators: alerts and logs."""

from typing import Literal
from urllib.parse import urlsplit

from msgspec import field

from .changes import Kind
from .pipeline import Section
from .times import parse_duration

TARGETS = ("webhook", "alertmanager")


class AlertSettings(Section, frozen=True, kw_only=True):
    webhook: str | None = None
    alertmanager: str | None = None
    pipelines: tuple[str, ...] | None = None  # all, by default
    kinds: tuple[Kind, ...] = ("change", "spike")
    max_age: str = "1h"  # from a change point's detection, in event time, to its publication
    retry_for: str = "6h"
    resolve_after: str = "30m"
    labels: dict[str, str] = field(default_factory=dict)
    dashboard_url: str | None = None

    def __post_init__(self) -> None:
        for duration in (self.max_age, self.retry_for, self.resolve_after):
            parse_duration(duration)
        for name in (*TARGETS, "dashboard_url"):
            if (url := getattr(self, name)) is not None and not _is_web_address(url):
                raise ValueError(f"{name} must be an http:// or https:// address")  # which may be a secret
        for label in self.labels:
            if not (label.isascii() and label.isidentifier()):
                raise ValueError(f"a label's name may hold only letters, digits and _, unlike {label!r}")

    def __repr__(self) -> str:
        return f"AlertSettings(targets={list(self.targets)})"

    @property
    def targets(self) -> dict[str, str]:
        """The address of each target that is set."""
        return {name: url for name in TARGETS if (url := getattr(self, name))}

    def covers(self, pipeline: str) -> bool:
        return self.pipelines is None or pipeline in self.pipelines


class LogSettings(Section, frozen=True, kw_only=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
