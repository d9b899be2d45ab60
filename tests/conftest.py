import os
from pathlib import Path

import jax
import pytest
from hypothesis import Phase, settings

# One cache of compiled programs for the workers and for the commands that the tests start.
os.environ.setdefault("ORACLE_SIM_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))
# Left to itself, the first worker to ask about a card would take most of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("there is no GPU")
