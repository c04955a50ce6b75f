"""manifest.json: what a folder holds, and all that is needed to make it again."""

import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mcfl_abm import __version__
from mcfl_abm.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
_PACKAGES = ("mesa", "numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "torch")


@cache
def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "mcfl-abm": __version__}
    for package in _PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions


def new_manifest(kind: str, details: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, **details, "versions": package_versions()}


def manifest_text(manifest: Mapping[str, Any]) -> str:
    return json.dumps(manifest, indent=2, allow_nan=False) + "\n"


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except OSError:
        raise InputError(
            f"{folder} holds no run: it has no readable {MANIFEST}. Give a folder that mcfl wrote."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or run again.") from None
    is_ours = isinstance(manifest, dict) and isinstance(manifest.get("format"), int)
    if is_ours and manifest["format"] > FORMAT:
        raise InputError(
            f"{folder} has format {manifest['format']}, but this version reads up to "
            f"format {FORMAT}. Upgrade mcfl-abm."
        )
    if not is_ours or not {"kind", "scenario", "versions"} <= manifest.keys():
        raise InputError(f"{path} was not written by mcfl. Give a folder that mcfl wrote.")
    return dict(manifest)
