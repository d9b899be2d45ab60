"""The runs beneath some folders, and the tasks of a sweep that failed."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from oracle_sim import files
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest
from oracle_sim.results.joins import join
from oracle_sim.results.plan import Plan, study_of
from oracle_sim.results.result import Result
from oracle_sim.store.blocks import Reader
from oracle_sim.store.folder import MANIFEST, read_json, read_plans, results


class Failure(TypedDict):
    overrides: list[str]
    run: str | None  # the fingerprint of its plan, if it got as far as one
    error: str
    traceback: list[str]


def mark_failure(root: Path, task: str, failure: Failure | None) -> None:
    """Record that a task of a sweep failed, or with no `failure`, that it no longer does."""
    path = root / "failures" / f"{task}.json"
    if failure:
        files.write(path, json.dumps(failure, indent=1))
    else:
        path.unlink(missing_ok=True)


def _read_failures(paths: Iterable[Path]) -> dict[Path, Record]:
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):  # its task has just succeeded
            found[path] = read_json(path, "overrides", "error", "run")
    return found


def drop_failures(root: Path, repaired: Callable[[list[str]], bool]) -> None:
    """Those whose overrides are `repaired`."""
    for path, task in _read_failures(root.glob("failures/*.json")).items():
        if repaired(task["overrides"]):
            path.unlink(missing_ok=True)


def _beneath(folder: Path) -> Iterator[Path]:
    """The folder and all beneath it, through symbolic links too, and each once."""
    seen = set()
    for here, inner, _ in os.walk(folder, followlinks=True):
        inner.sort()
        if (real := os.path.realpath(here)) in seen:
            inner.clear()
        else:
            seen.add(real)
            yield Path(here)


def _runs(homes: Iterable[Path]) -> list[Result]:
    """Shards of one run are merged wherever they lie."""
    by_study: dict[str, dict[Path, list[Plan]]] = defaultdict(dict)
    for home in homes:
        plans = read_plans(home)
        by_study[digest(study_of(plans[0].identity))][home] = plans
    readings: dict[tuple[str, ...], list[Result]] = {}
    for folders in by_study.values():
        reader, seen = Reader(folders), set()
        for home, plans in folders.items():
            # Folders that hold shards or copies of one run are read once.
            asked = [(x.fingerprint, x.replicates, x.precision, x.confidence) for x in plans]
            key = digest([asked, [x.part.address for plan in plans for x in plan.selections]])
            if key not in seen:
                seen.add(key)
                found = [replace(result, folder=home) for result in results(plans, reader)]
                same = tuple(result.plan.fingerprint for result in found)
                readings[same] = max(readings.get(same, found), found, key=_merit)
    return [result for found in readings.values() for result in found]


def _merit(found: list[Result]) -> tuple[bool, int]:
    sound = not any("suspect" in result.summary for result in found)
    return sound, sum(result.summary.replicates.sum() for result in found if len(result.summary))


def studies(folders: Sequence[str | Path]) -> list[Result]:
    """One joined Result for each problem, method and seed. Failed tasks count as missing work."""
    homes: list[Path] = []
    failures: dict[Path, Path] = {}
    for folder in (Path(x).expanduser() for x in folders):
        beneath = list(_beneath(folder))
        own = [x for x in beneath if (x / MANIFEST).exists()]
        failed = {x.resolve(): x for place in beneath for x in sorted(place.glob("failures/*.json"))}
        if not own and not failed:
            raise InputError(
                f"there is no run in {folder}. Give a folder with a {MANIFEST} in or beneath it."
            )
        homes, failures = homes + own, failures | failed
    runs, by_study = _runs(homes), defaultdict(list)
    finished = {run.plan.fingerprint for run in runs if not run.partial}
    tasks = _read_failures(failures.values())
    lines = [
        f"The task [{' '.join(task['overrides'])}] failed: {task['error']} Its traceback is in {path}."
        for path, task in tasks.items()
        if task["run"] not in finished
    ]
    if not runs:
        raise InputError(f"no task got as far as a run. {' '.join(lines)}")
    for run in runs:
        by_study[run.study].append(run)
    joined = [replace(join(same), folder=_home(same)) for same in by_study.values()]
    return [_incomplete(result, lines) if lines else result for result in joined]


def _home(runs: list[Result]) -> Path | None:
    return runs[0].folder if len({run.folder for run in runs}) == 1 else None


def _incomplete(result: Result, failed: list[str]) -> Result:
    tables = {name: getattr(result, name).assign(partial=True) for name in ("summary", "coverage")}
    return replace(result, missing=result.missing + failed, **tables)


def whole(folder: Path, newest: Result | None = None) -> Result:
    """All that one run folder holds. `newest` is the Result of a plan that was just carried out there."""
    plans = read_plans(folder)
    if newest is not None:  # another process may have added a plan since
        plans.insert(0, newest.plan)
    return replace(join(results(plans, Reader([folder]), newest)), folder=folder)
