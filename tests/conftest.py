import os
from pathlib import Path

from hypothesis import Phase, settings

# One cache of compiled programs for the workers and for the commands that the tests start.
os.environ.setdefault("ORACLE_SIM_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))
# Collection starts JAX before the package can set this, and each worker would claim most of a card's memory.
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
