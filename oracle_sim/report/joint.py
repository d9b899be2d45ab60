"""One set of tables and figures for the runs beneath some folders."""

import json
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from oracle_sim import files
from oracle_sim.errors import InputError
from oracle_sim.report import write_csv, write_outputs
from oracle_sim.results.result import Result
from oracle_sim.store.folder import MANIFEST, OUTPUTS, read_json

MARKER = "report.json"


def _mark(folder: Path, sources: list[str], written: list[Path]) -> None:
    names = [path.relative_to(folder).as_posix() for path in written]
    files.write(folder / MARKER, json.dumps({"sources": sources, "files": names}, indent=1))


def _claim(folder: Path, sources: list[str]) -> list[Path]:
    """The files of the folder's last report, if these sources include its own. Refuses other results."""
    if (folder / MARKER).exists():
        last = read_json(folder / MARKER, "sources", "files")
        if not set(last["sources"]) <= set(sources):
            raise InputError(
                f"{folder} holds a report on other folders, which this one would overwrite. Choose another "
                "--out, or delete it."
            )
        return [
            folder / name
            for name in last["files"]
            if (folder / name).resolve().is_relative_to(folder.resolve())
        ]
    for name in (MANIFEST, *OUTPUTS):
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}, which the report would overwrite. Choose another --out."
            )
    _mark(folder, sources, [])
    return []


def _name(result: Result) -> str:
    return re.sub(r"[^\w-]", "_", f"{result.problem.kernel.name}-{result.problem.loss.name}-{result.study}")


def _labelled(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    problem, plan = result.problem, result.plan
    about = {
        "distribution": problem.distribution.name,
        "features": " ".join(problem.distribution.features),
        "m": problem.distribution.m,
        "kernel": str(problem.kernel),
    }
    about |= {
        "loss": str(problem.loss),
        "method": plan.method.name,
        "seed": plan.seed,
        "study": _name(result),
    }
    return pd.concat([pd.DataFrame(about, index=table.index), table], axis=1)


def write_report(results: list[Result], folders: list[Path], out: Path | None, **options: Any) -> Path:
    """Write into `out`, or else beside the runs in the first folder, and return the folder.

    Several studies share the CSV files, with columns that tell them apart, and get a subfolder each.
    """
    results = [result for result in results if len(result.summary)]
    if not results:
        raise InputError("no block is finished yet, so there is nothing to report. Try again later.")
    first = folders[0]
    is_run = (first / MANIFEST).exists()
    if out is None and is_run and len(results) == 1 and results[0].folder == first:
        write_outputs(results[0], first, **options)
        return first
    folder = out or (first / "report" if is_run else first)
    sources = [os.path.relpath(source.resolve(), folder.resolve()) for source in folders]
    earlier = _claim(folder, sources)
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
    _mark(folder, sources, written)
    return folder
