"""The query of the page's address, which says what is being looked at."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode


def write_query(values: Mapping[str, Any]) -> str:
    """Values are JSON, except that text goes without quotes where that cannot be misread."""

    def written(value: Any) -> str:
        is_bare = isinstance(value, str) and _read(value) == value
        return value if is_bare else json.dumps(value, separators=(",", ":"), default=str)

    pairs = {key: written(value) for key, value in values.items() if value is not None}
    return urlencode(pairs, safe="/:,[]")


def read_query(query: str) -> dict[str, Any]:
    return {key: _read(text) for key, text in parse_qsl(query)}


def _read(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
