"""Settings from a TOML file, overridden by `GINGHAM_*` variables, overridden by flags."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import msgspec

from .counts import CountsSettings
from .errors import GinghamError
from .pipeline import Section
from .ratings import RatingsSettings
from .settings import Settings

PREFIX = "GINGHAM_"
CONFIG_VARIABLE = "GINGHAM_CONFIG"
KINDS: dict[str, type[Section]] = {"ratings": RatingsSettings, "counts": CountsSettings}
# Variables named after the flags, beside those named after the file's tables.
SHORT_NAMES = {
    "BROKER": ("kafka", "broker"),
    "NAMESPACE": ("kafka", "namespace"),
    "HTTP": ("http", "address"),
}
SECRETS = ("password", "token")  # text, even if they look like a table or a list

Table = dict[str, Any]


def load_settings(
    file: Path | None = None, flags: Mapping[str, Any] = {}, environment: Mapping[str, str] = os.environ
) -> Settings:
    """`flags` maps dotted keys, such as `kafka.broker`, to values. A value of None was not given."""
    if file is None and environment.get(CONFIG_VARIABLE):
        file = Path(environment[CONFIG_VARIABLE])
    try:
        tree = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
        _name_pipelines(tree)
        _apply_environment(tree, environment)
        for key, value in flags.items():
            if value is not None:
                _assign(tree, tuple(key.split(".")), value)
        for path, section, table in _sections(Settings, tree):
            _check_keys(path, section, table)
        for name, table in tree["pipelines"].items():  # on their own, so that an error names the pipeline
            _convert(table, KINDS[table["kind"]], f"pipelines.{name}")
        settings: Settings = _convert(tree, Settings, "")
    except (OSError, ValueError) as error:
        raise GinghamError(f"{file or 'settings'}: {error}") from None
    return settings


def _name_pipelines(tree: Table) -> None:
    pipelines = tree["pipelines"] = tree.get("pipelines") or {name: {} for name in KINDS}
    if not isinstance(pipelines, dict) or not all(isinstance(table, dict) for table in pipelines.values()):
        raise ValueError("write each pipeline as a table of its own, such as [pipelines.ratings]")
    for name, table in pipelines.items():
        if str(table.setdefault("kind", name)) not in KINDS:
            raise ValueError(f'[pipelines.{name}] needs kind = "ratings" or kind = "counts"')


def _sections(
    section: type[Section], table: Any, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], type[Section], Table]]:
    """Every table that the settings may have, with what the file gives for it."""
    if not isinstance(table, dict):
        return
    yield path, section, table
    for field in msgspec.structs.fields(section):
        for inner in (field.type, *get_args(field.type)):
            if isinstance(inner, type) and issubclass(inner, Section):
                yield from _sections(inner, table.get(field.name, {}), (*path, field.name))
    if section is Settings:
        for name, pipeline in table["pipelines"].items():
            yield from _sections(KINDS[pipeline["kind"]], pipeline, ("pipelines", name))


def _check_keys(path: tuple[str, ...], section: type[Section], table: Table) -> None:
    known = section.__struct_encode_fields__
    for key in table:
        if key not in known and key != section.__struct_config__.tag_field:
            near = difflib.get_close_matches(key, known, 1)
            cure = f"Did you mean {near[0]}?" if near else f"The keys there are {', '.join(known)}."
            raise ValueError(f"unknown key {'.'.join((*path, key))}. {cure}")


def _apply_environment(tree: Table, environment: Mapping[str, str]) -> None:
    paths: dict[str, tuple[str, ...]] = {}
    for path, section, _ in _sections(Settings, tree):
        paths |= {_variable("_".join((*path, key))): (*path, key) for key in section.__struct_encode_fields__}
    paths |= SHORT_NAMES
    for variable, text in environment.items():
        if not variable.startswith(PREFIX) or variable == CONFIG_VARIABLE or not text:
            continue
        name = _variable(variable.removeprefix(PREFIX))
        if name in paths:
            _assign(tree, paths[name], text if paths[name][-1] in SECRETS else _parse(text))
        # Only near misses: Kubernetes sets GINGHAM_PORT and the like for a service named gingham.
        elif near := difflib.get_close_matches(name, paths, 1, cutoff=0.8):
            raise ValueError(f"unknown variable {variable}. Did you mean {PREFIX}{near[0]}?")


def _variable(name: str) -> str:
    return re.sub(r"[_-]+", "_", name).upper()


def _parse(text: str) -> Any:
    """A variable holds a table or a list as TOML, and anything else as it is."""
    if text.startswith(("{", "[")):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def _assign(tree: Table, path: tuple[str, ...], value: Any) -> None:
    for depth, key in enumerate(path[:-1], 1):
        tree = tree.setdefault(key, {})
        if not isinstance(tree, dict):
            raise ValueError(f"{'.'.join(path[:depth])} must be a table")
    tree[path[-1]] = value


def _convert(table: Table, section: type[Section], path: str) -> Any:
    try:
        return msgspec.convert(table, section, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        raise ValueError(f"{(path + where.rstrip('`')).lstrip('.') or 'top level'}: {problem}") from None
