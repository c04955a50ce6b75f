"""The kinds of control that sidebar.vue draws. A control sends its `action` and then its value."""

from collections.abc import Iterable, Mapping
from typing import Any

Field = dict[str, Any]
Group = dict[str, Any]
Action = list[Any]  # The name of a session's action, and its first arguments.


def group(title: str, *fields: Field, is_open: bool = True) -> Group:
    """One without a title cannot be folded."""
    return {"title": title, "fields": list(fields), "is_open": is_open}


def choice(label: str, action: Action, value: Any, options: Mapping[Any, str]) -> Field:
    listed = [{"value": own, "label": text} for own, text in options.items()]
    return _field("choice", label, action, value) | {"options": listed}


def typed(label: str, action: Action, value: str, hint: str = "", is_wide: bool = False) -> Field:
    return _field("text" if is_wide else "short", label, action, value) | {"hint": hint}


def switch(label: str, action: Action, is_on: bool) -> Field:
    return _field("switch", label, action, is_on)


def several(label: str, action: Action, chosen: Iterable[str], options: Iterable[str]) -> Field:
    return _field("several", label, action, list(chosen)) | {"options": list(options)}


def slider(label: str, action: Action, value: int, most: int) -> Field:
    return _field("slider", label, action, value) | {"most": most}


def button(label: str, action: Action) -> Field:
    return _field("button", label, action, None)


def removable(label: str, action: Action) -> Field:
    return _field("removable", label, action, None)


def _field(kind: str, label: str, action: Action, value: Any) -> Field:
    return {"kind": kind, "label": label, "action": action, "value": value}
