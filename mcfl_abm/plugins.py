"""Load a user's own function or class, named as file.py:Name."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from mcfl_abm.errors import InputError, suggestion


def is_plugin(name: object) -> bool:
    path, _, attribute = name.rpartition(":") if isinstance(name, str) else ("", "", "")
    return path.endswith(".py") and attribute.isidentifier()


def short_name(name: str) -> str:
    """What tables call a built-in name or a plug-in."""
    return name.rpartition(":")[2]


class Plugins:
    """Keeps the files' text, so that workers without the files can run them too."""

    def __init__(self, sources: dict[str, bytes] | None = None) -> None:
        self.sources = sources or {}
        self._modules: dict[str, ModuleType] = {}

    def digest(self, name: str) -> tuple[str, str]:
        path = name.rpartition(":")[0]
        return path, hashlib.sha256(self._source(path)).hexdigest()

    def load(self, name: str) -> Any:
        path, _, attribute = name.rpartition(":")
        if path not in self._modules:
            # Dataclasses look their module up by name, so it must have one.
            module = ModuleType(f"mcfl_plugin_{self.digest(name)[1][:16]}")
            module.__file__, sys.modules[module.__name__] = path, module
            with users_code(name):
                exec(compile(self._source(path), path, "exec"), vars(module))
            self._modules[path] = module
        names = vars(self._modules[path])
        if not callable(names.get(attribute)):
            raise InputError(
                f"{path} defines no function or class {attribute}.{suggestion(attribute, names)}"
            )
        return names[attribute]

    def function(self, name: str, **parameters: Any) -> Any:
        """The function itself, or a new instance of the class."""
        found = self.load(name)
        with users_code(name):
            return found(**parameters) if isinstance(found, type) else found

    def _source(self, path: str) -> bytes:
        if path not in self.sources:
            try:
                self.sources[path] = Path(path).read_bytes()
            except OSError as error:
                raise InputError(
                    f"{path} cannot be read: {error.strerror}. "
                    "Its path is relative to the scenario file."
                ) from None
        return self.sources[path]


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """Report an error in a user's code by its file and line."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        path = name.rpartition(":")[0]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else name
        raise InputError(
            f"{place}: {type(error).__name__}: {error}. Mend {short_name(name)}, and run again."
        ) from error
