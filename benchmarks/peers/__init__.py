"""Peers run in environments of their own, which `benchmarks/peers/install` makes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent


def installed(*peers: str) -> list[str]:
    return [peer for peer in peers if (_HERE / "envs" / peer).exists()]


def ask(peer: str, script: str, *arguments: str) -> dict[str, Any]:
    command = [_HERE / "envs" / peer / "bin" / "python", _HERE / script, peer, *arguments]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=one_thread, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])
