"""From nested dictionaries to a checked Scenario, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from mcfl_abm.errors import SettingError, counted, shown
from mcfl_abm.game.mechanisms import MECHANISMS
from mcfl_abm.scenario.keys import as_table, key_types, read_section, require_choice
from mcfl_abm.scenario.schema import (
    FORMAT,
    Data,
    Measured,
    Owners,
    Platform,
    Scenario,
    Training,
    ValueKind,
)

T = TypeVar("T")

SECTIONS: dict[str, type[msgspec.Struct]] = {
    "data": Data,
    "owners": Owners,
    "platform": Platform,
    "training": Training,
}
VALUE_KINDS: dict[str, type[ValueKind]] = {
    str(kind.__struct_config__.tag): kind for kind in get_args(ValueKind)
}
TOP_KEYS = [key for key in key_types(Scenario) if key not in (*SECTIONS, "value")]
SECTION_KEYS = [f"{name}.{key}" for name, cls in SECTIONS.items() for key in key_types(cls)]

_DEFAULT_SIZES = (3, 5, 2)


def parse_scenario(raw: Mapping[str, Any]) -> Scenario:
    check_format(raw.get("format", FORMAT), FORMAT)
    known = [*TOP_KEYS, *SECTION_KEYS]
    read: dict[str, Any] = {
        name: read_section(section, name, _listed(name, raw[name]), known)
        for name, section in SECTIONS.items()
        if raw.get(name) is not None
    }
    if "value" in raw:
        read["value"] = parse_value(raw["value"])
    scenario = read_section(Scenario, "", raw, known, **read)
    _check_together(scenario)
    if scenario.data is None and scenario.owners.sizes is None:
        return replace(scenario, owners=replace(scenario.owners, sizes=_DEFAULT_SIZES))
    return scenario


def parse_value(given: object) -> ValueKind:
    parameters = dict(as_table("value", given))
    kind = parameters.pop("kind", "power")
    require_choice("value.kind", kind, VALUE_KINDS)
    return read_section(VALUE_KINDS[kind], "value", parameters)


def check_format(found: object, newest: int) -> None:
    if isinstance(found, int) and found > newest:
        raise SettingError(
            f"format is {found}, but this version reads up to format {newest}. Upgrade mcfl-abm."
        )


def to_dict(scenario: Scenario) -> dict[str, Any]:
    """Every key that is set, in the shape that `parse_scenario` reads."""

    def pruned(table: dict[str, Any]) -> dict[str, Any]:
        return {
            key: pruned(value) if isinstance(value, dict) else value
            for key, value in table.items()
            if value is not None
        }

    return pruned(msgspec.json.decode(msgspec.json.encode(scenario)))


def per_owner(key: str, setting: T | tuple[T, ...], owners: int) -> Sequence[T]:
    if not isinstance(setting, tuple):
        return [setting] * owners
    if len(setting) != owners:
        raise SettingError(
            f"{key} has {counted(len(setting), 'entry', 'entries')}, but there "
            f"{'is' if owners == 1 else 'are'} {counted(owners, 'owner')}. "
            "Give one for all, or one per owner."
        )
    return setting


def _listed(name: str, given: object) -> dict[str, Any]:
    """Let one name stand for a list of one, as in --set platform.mechanisms=shapley."""
    lists = ("mechanisms", "missing", "categories", "numbers", "ignore")
    return {
        key: [value] if key in lists and isinstance(value, str) else value
        for key, value in as_table(name, given).items()
    }


def _check_together(scenario: Scenario) -> None:
    mechanisms, training = scenario.platform.mechanisms, scenario.training
    for name in mechanisms:
        require_choice("platform.mechanisms", name, MECHANISMS)
        if mechanisms.count(name) > 1:
            raise SettingError(f"platform.mechanisms has {shown(name)} twice. List it once.")
    if scenario.data is None:
        for key, measured in (
            ("value.kind", isinstance(scenario.value, Measured)),
            ("training.syncs", training.syncs == "measured"),
        ):
            if measured:
                raise SettingError(
                    f"{key} is 'measured', but there is no data to train on. "
                    'Add [data] with source = "digits" or a file, or choose another setting.'
                )
    if training.syncs is not None and training.local_steps is not None:
        raise SettingError(
            f"training.local_steps is {training.local_steps} and training.syncs is "
            f"{shown(training.syncs)}, but each fixes the other. Set only one of them."
        )
    if isinstance(training.syncs, int) and training.syncs > training.steps:
        raise SettingError(
            f"training.syncs is {training.syncs}, but there is at most one per step. "
            f"Give 1 to {training.steps}, or raise training.steps."
        )
