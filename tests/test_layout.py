import ast

LAYERS = [
    {"errors", "text", "process", "rounding", "wide_tables", "progress", "types"},
    {"value", "fairness", "plugins"},
    {"mechanisms"},
    {"game"},
    {"scenario"},
    {"data", "payouts"},
    {"learning"},
    {"agents"},
    {"models", "store"},
    {"runner"},
    {"api"},
    {"batch", "analysis"},
    {"ui", "studies"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports(root):
    for path in (root / "mcfl_abm").rglob("*.py"):
        part = path.relative_to(root).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_go_one_way(root):
    edges = {(part, path[1]) for part, path in imports(root) if path[0] == "mcfl_abm"}
    upward = [(a, b) for a, b in edges if b not in (a, "__version__") and RANK[b] >= RANK[a]]
    assert ("runner", "models") in edges
    assert upward == []


def test_only_learning_imports_torch_and_the_game_is_free_of_mesa(root):
    assert {part for part, path in imports(root) if path[0] == "torch"} == {"learning"}
    assert not {path[0] for part, path in imports(root) if part == "game"} & {"mesa", "pandas"}
