"""Gathers the runs beneath some folders into one set of tables and figures."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from oracle_sim import files, storage
from oracle_sim.report import write_csv, write_outputs
from oracle_sim.result import Result, join

MARKER = "report.json"


def studies(folders: Sequence[str | Path]) -> list[Result]:
    """One joined Result for each problem, method and seed. Failed tasks count as missing work."""
    runs, by_study = storage.find_runs(folders), defaultdict(list)
    failed = storage.failures(folders, runs)
    if not runs:
        raise ValueError(f"no task got as far as a run. {' '.join(failed)}")
    for run in runs:
        by_study[run.study].append(run)
    joined = [join(same) for same in by_study.values()]
    return [replace(result, missing=result.missing + failed) for result in joined]


def _claim(folder: Path) -> list[Path]:
    """The files of the folder's last report. Refuses a folder with other results in it."""
    if (folder / MARKER).exists():
        names = json.loads((folder / MARKER).read_text(encoding="utf-8"))["files"]
        return [folder / name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())]
    for name in (storage.MANIFEST, *storage.OUTPUTS):
        if (folder / name).exists():
            raise ValueError(
                f"{folder} already holds {name}, which the report would overwrite. Choose another --out."
            )
    files.write(folder / MARKER, json.dumps({"files": []}))
    return []


def _name(result: Result) -> str:
    return f"{result.problem.kernel.name}-{result.problem.loss.name}-{result.study}"


def _labelled(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    problem, plan = result.problem, result.plan
    about = {
        "distribution": problem.distribution.name,
        "m": problem.distribution.m,
        "kernel": str(problem.kernel),
    }
    about |= {"loss": str(problem.loss), "method": plan.method, "seed": plan.seed, "study": _name(result)}
    return pd.concat([pd.DataFrame(about, index=table.index), table], axis=1)


def write_report(results: list[Result], first: Path, out: Path | None, **options: Any) -> Path:
    """Write into `out`, or else beside the runs in `first`, and return the folder.

    Several studies share the CSV files, with columns that tell them apart, and get a subfolder each.
    """
    results = [result for result in results if len(result.summary)]
    if not results:
        raise ValueError("no block is finished yet, so there is nothing to report. Try again later.")
    is_run = (first / storage.MANIFEST).exists()
    if out is None and is_run and len(results) == 1 and results[0].folder == first:
        write_outputs(results[0], first, **options)
        return first
    folder = out or (first / "report" if is_run else first)
    earlier = _claim(folder)
    if len(results) == 1:
        written = write_outputs(results[0], folder, **options)
    else:
        written = [
            path for result in results for path in write_outputs(result, folder / _name(result), **options)
        ]
        for name in ("summary", "coverage"):
            table = pd.concat([_labelled(result, getattr(result, name)) for result in results])
            written.append(write_csv(table, folder / f"{name}.csv"))
    for stale in set(earlier) - set(written):
        stale.unlink(missing_ok=True)
    files.write(
        folder / MARKER, json.dumps({"files": [path.relative_to(folder).as_posix() for path in written]})
    )
    return folder
