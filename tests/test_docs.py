"""The manual's snippets run, in order, and its references are complete."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import mcfl_abm as mcfl
from mcfl_abm.cli import mcfl as commands
from mcfl_abm.scenario.keys import key_types
from mcfl_abm.scenario.parse import SECTION_KEYS, TOP_KEYS, VALUE_KINDS
from mcfl_abm.store.tables import SCHEMAS

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if BLOCK.search(text)])
def test_a_pages_snippets_run(page, cli):
    matplotlib.use("Agg")
    for language, code in BLOCK.findall(TEXTS[page]):
        if file := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                called = cli(*arguments)
                assert (program, called.status) == ("mcfl", 0), called.err


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("scenarios", [key.rpartition(".")[2] for key in (*TOP_KEYS, *SECTION_KEYS)]),
        ("model", [key for tag, kind in VALUE_KINDS.items() for key in (tag, *key_types(kind))]),
        ("tables", [c.removesuffix("_at_honest_syncs") for s in SCHEMAS.values() for c in s.names]),
        ("commands", list(commands.commands)),
        ("sweeps", mcfl.analysis.__all__),
    ],
)
def test_a_reference_names_everything(page, names):
    assert [name for name in names if not re.search(rf"`{name}[` ]", TEXTS[page])] == []


def test_links_lead_somewhere():
    links = [
        (PAGES[name].parent, to)
        for name, text in TEXTS.items()
        for to in re.findall(r"\]\(([\w./-]+)[#)]", text)
    ]
    assert len(links) > 20
    assert [to for folder, to in links if not (folder / to).exists()] == []


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks measure memory the POSIX way")
def test_the_benchmarks_work_at_a_tiny_size():
    command = [sys.executable, "-m", "benchmarks", "--tiny"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, "mesa.batch_run" in done.stdout) == (0, True), done.stderr
