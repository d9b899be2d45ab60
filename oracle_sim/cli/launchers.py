"""Makes the launchers of `conf/launcher/` known to Hydra."""

from contextlib import suppress

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from oracle_sim.cli.local import LocalLauncher

# Hydra takes no launcher with a name outside hydra_plugins. A real module there would be imported, and JAX
# with it, by every other Hydra program in the environment.
_PREFIX = "hydra_plugins.oracle_sim"

ConfigStore.instance().store(
    group="hydra/launcher",
    name="oracle_sim_local",
    node={
        "_target_": f"{_PREFIX}.LocalLauncher",
        "max_jobs": None,
        "logs": "${hydra.sweep.dir}/logs/${now:%Y-%m-%d_%H-%M-%S}",
    },
)


def register() -> None:
    known = Plugins.instance().class_name_to_class
    known[f"{_PREFIX}.LocalLauncher"] = LocalLauncher
    with suppress(ModuleNotFoundError):  # without the cluster extra, launcher=slurm says what to install
        from oracle_sim.cli.slurm import SlurmLauncher

        known[f"{_PREFIX}.SlurmLauncher"] = SlurmLauncher
