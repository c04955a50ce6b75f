"""Changes to a scenario: dotted keys, KEY=VALUE words, and the models' flat keywords."""

import copy
import tomllib
from collections.abc import Mapping
from typing import Any

from mcfl_abm.errors import InputError, SettingError, shown, suggestion
from mcfl_abm.plugins import is_plugin
from mcfl_abm.scenario.keys import as_table, key_types, plain
from mcfl_abm.scenario.parse import SECTION_KEYS, TOP_KEYS, VALUE_KINDS

_VALUE_KEYS = [f"value.{key}" for kind in VALUE_KINDS.values() for key in key_types(kind)]
_FLAT_KEYS = {key.rpartition(".")[2]: key for key in [*_VALUE_KEYS, *SECTION_KEYS, *TOP_KEYS]}
# `--set data.target=2024` means the column of that name.
_TEXT_KEYS = (
    "data.source",
    "data.owner",
    "data.target",
    "data.sheet",
    "data.fold",
    "data.validation",
)


def apply_overrides(raw: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a changed copy. A value of None takes its key out."""
    changed = copy.deepcopy(dict(raw))
    # A new kind drops the old one's parameters, so it must come before the new parameters.
    for key, value in sorted(overrides.items(), key=lambda item: item[0] != "value.kind"):
        *sections, name = str(key).split(".")
        table = changed
        for depth, section in enumerate(sections, start=1):
            as_table(".".join(sections[:depth]), table.setdefault(section, {}))
            table = table[section]
        if key == "value.kind" and table.get("kind", "power") != value:
            table.clear()
        if value is None:
            table.pop(name, None)
        else:
            table[name] = plain(value)
    return changed


def flattened(tables: Mapping[str, Any], depth: int = 9) -> dict[str, Any]:
    """Nested tables as dotted keys, so that it makes no difference whether TOML keys are quoted."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        if isinstance(value, Mapping) and "." not in key and depth > 0:
            flat |= {f"{key}.{inner}": item for inner, item in flattened(value, depth - 1).items()}
        else:
            flat[key] = value
    return flat


def parse_assignment(text: str) -> tuple[str, Any]:
    """Read KEY=VALUE, where VALUE is TOML or a bare word."""
    key, equals, word = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"{shown(text)} is not KEY=VALUE. Write it like owners.max_identities=4.")
    return key, assignment_value(key, word)


def assignment_value(key: str, word: str) -> Any:
    try:
        value = tomllib.loads(f"value = {word}")["value"]
    except tomllib.TOMLDecodeError:
        if word.startswith("[") and word.endswith("]"):  # A shell ate the quotes.
            return [assignment_value(key, item.strip()) for item in word[1:-1].split(",")]
        return word
    return word if key in _TEXT_KEYS and not isinstance(value, str) else value


def parse_value_words(text: str) -> dict[str, Any]:
    """Read 'power:exponent=0.3,scale=2' as a [value] table."""
    kind, _, parameters = text.partition(":")
    table: dict[str, Any] = {"kind": kind.strip()}
    try:
        return table | tomllib.loads(f"value = {{{parameters}}}")["value"]
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"The value {shown(text)} cannot be read. Write it like power:exponent=0.3,scale=2."
        ) from None


def from_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Turn flat keywords such as max_identities=4 or value='log' into dotted overrides."""
    overrides: dict[str, Any] = {}
    for name, value in keywords.items():
        if name == "value" and is_plugin(value):
            overrides["value.kind"] = value
        elif name == "value" and isinstance(value, str):
            overrides |= {f"value.{key}": part for key, part in parse_value_words(value).items()}
        elif name in _FLAT_KEYS or name == "value" or "." in name:
            overrides[_FLAT_KEYS.get(name, name)] = value
        else:
            raise SettingError(
                f"{name} is not a known keyword.{suggestion(name, _FLAT_KEYS)} "
                "Keywords are scenario keys without their section."
            )
    return overrides
