"""`device=cpu` starts no other platform, and takes none away from a later call."""

import subprocess
import sys

import pytest
from support import OVERRIDES, run

# JAX finds this as it finds the CUDA plugin. It notes when it is started, and then has no device to offer.
PLUGIN = """
from pathlib import Path
from jax.extend.backend import register_backend_factory

def start():
    Path("started").touch()
    raise RuntimeError("no card")

def initialize():
    register_backend_factory("card", start, priority=500, fail_quietly=True)
"""
LIBRARY = """
from pathlib import Path
import jax
import oracle_sim as osim

problem = osim.Problem(osim.families.example3(), osim.kernels.Delta(), osim.losses.Ramp())
osim.simulate(problem, 30, 0.1, 1, device="cpu")
own = jax.numpy.ones(3)
print(Path("started").exists(), jax.config.jax_platforms)
osim.simulate(problem, 30, 0.1, 1)
print(Path("started").exists(), (own + jax.numpy.ones(3)).sum())
"""


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    (tmp_path / "site/jax_plugins").mkdir(parents=True)
    (tmp_path / "site/jax_plugins/card.py").write_text(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.chdir(tmp_path)


def test_the_library_starts_a_card_only_when_a_call_may_use_one():
    ended = subprocess.run([sys.executable, "-c", LIBRARY], capture_output=True, text=True)
    assert ended.stdout == "False None\nTrue 6.0\n", ended.stderr


@pytest.mark.parametrize(
    ("arguments", "environment", "started"),
    [
        (["device=cpu"], {}, False),
        (["device=cpu", "launcher=local"], {"JAX_PLATFORMS": "card,cpu"}, False),
        (["-m", "device=cpu,auto"], {}, True),
    ],
)
def test_the_command_keeps_even_a_users_code_off_the_card(tmp_path, arguments, environment, started):
    (tmp_path / "mine.py").write_text(
        "import jax\nscale = float(jax.numpy.ones(()))\nlam = lambda n: scale / n\n"
    )
    run("oracle-sim", *arguments, *OVERRIDES, "lam=mine.py:lam", "figures=false", cwd=tmp_path, **environment)
    assert (tmp_path / "started").exists() == started
