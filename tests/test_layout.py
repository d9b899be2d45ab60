"""The tree matches docs/architecture.md, and the documented Python runs."""

import ast
import re

import pytest
from support import ROOT

PACKAGE = ROOT / "oracle_sim"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
ORDER = re.findall(
    r"^\| `(\w+)(?:\.py|/)` \|", ARCHITECTURE.split("## Modules")[1].split("\n## ")[0], re.MULTILINE
)


def imports():
    """Each module or subpackage, with every dotted name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and owner != "__init__":
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((owner, (prefix + alias.name).split(".")) for alias in node.names)


def test_the_page_lists_every_module():
    assert sorted(ORDER) == sorted({owner for owner, _ in imports()})


def test_imports_point_down():
    upward = [
        (owner, name[1])
        for owner, name in imports()
        if name[0] == "oracle_sim" and ORDER.index(name[1]) < ORDER.index(owner)
    ]
    assert not upward


@pytest.mark.parametrize(
    ("libraries", "users"),
    [({"hydra", "omegaconf"}, {"cli", "config", "endings"}), ({"matplotlib"}, {"plotting"})],
)
def test_who_knows_a_library(libraries, users):
    assert {owner for owner, name in imports() if name[0] in libraries} == users


def test_only_the_engine_knows_devices():
    devices = re.compile(r"jax\.(jit\(|device_|local_devices|devices|shard|enable_x64)")
    assert {
        path.name for path in PACKAGE.rglob("*.py") if devices.search(path.read_text(encoding="utf-8"))
    } == {"engine.py"}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_documented_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    assert names["result"].summary.violations.sum() == 0
