"""Where a job reads and writes, as Hydra's own settings say."""

import re
from pathlib import Path
from typing import NamedTuple

from hydra.conf import HydraConf
from hydra.types import RunMode
from omegaconf import OmegaConf

from oracle_sim.naming import Record


def default_root(out: str | None) -> str:
    """Hydra's sweep folder, unless the user names one."""
    return str(Path(out or "runs").expanduser())


OmegaConf.register_new_resolver("oracle_sim.root", default_root, replace=True)


class Places(NamedTuple):
    root: Path  # holds the job's folder and its siblings', and the record of failed tasks
    own: Path | None  # the job's folder, unless that is named by what it computes

    def folder(self, fingerprint: str) -> Path:
        return self.own or self.root / fingerprint


def places(values: Record, hydra: HydraConf) -> Places:
    """Paths are relative to where the command was started."""
    sweeping, out = hydra.mode == RunMode.MULTIRUN, values["out"]
    if out:
        root = Path(out).expanduser()
        return Places(root, None if sweeping else root)
    if sweeping and Path(hydra.sweep.subdir) != Path():
        return Places(Path(hydra.sweep.dir), Path(hydra.runtime.output_dir))
    if sweeping and hydra.sweep.dir != default_root(out):
        return Places(Path(hydra.sweep.dir), None)
    if not sweeping and (
        hydra.run.dir != "." or any(x.startswith("hydra.run.dir=") for x in hydra.overrides.hydra)
    ):
        return Places(Path(hydra.run.dir), Path(hydra.run.dir))
    names = [values[group]["name"] for group in ("distribution", "kernel", "loss")]
    if "path" in values["distribution"]:
        names[0] = re.sub(r"\W+", "_", Path(str(values["distribution"]["path"])).stem)
    return Places(Path("runs", "-".join(names)), None)
