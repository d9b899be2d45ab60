"""The run folder: a manifest, and the tallies of the blocks done so far.

Block files are only ever added, each under a new name, so any number of processes can share a folder
without locks. A record covers a block from its start; reading takes one record for each block.
"""

import io
import json
import platform
import time
import uuid
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from oracle_sim import files
from oracle_sim.errors import InputError
from oracle_sim.results import result
from oracle_sim.results.plan import Block, Plan
from oracle_sim.results.result import Result
from oracle_sim.statistics import tally
from oracle_sim.statistics.tally import Tally

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
OUTPUTS = ("summary.csv", "coverage.csv", "figures", "tables", "report.html", "replicates.csv")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, OSError, RuntimeError)


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """One of our own files, which must have these keys."""
    with suppress(ValueError, AttributeError):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content.keys() >= set(keys):
            return content
    raise InputError(f"{path} is damaged, or was not written by oracle_sim. Restore it, or move it away.")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    manifest = read_json(path, "format_version")
    found = manifest["format_version"]
    if found > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {found}, and this version reads up to {FORMAT_VERSION}. Upgrade oracle_sim."
        )
    return manifest


def read_plan(folder: Path) -> Plan:
    try:
        return Plan.from_dict(read_manifest(folder))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder / MANIFEST} is damaged ({error!r}). Restore it, or use another folder."
        ) from None


def stored_plan(folder: Path, identity: dict[str, Any]) -> Plan | None:
    """The plan of the run that `folder` holds, if any. Refuses a folder with other results in it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file. Give a folder.")
    taken = [
        name for name in OUTPUTS if (folder / name).exists()
    ]  # before the manifest, which is written first
    if not (folder / MANIFEST).exists():
        if taken:
            raise InputError(
                f"{folder} already holds {taken[0]}, which a run would overwrite. Choose another out."
            )
        return None
    plan = read_plan(folder)
    differences = [
        "the distribution differs"
        if key == "distribution"
        else f"{key} is {plan.identity[key]!s:.80} there and {value!s:.80} here"
        for key, value in identity.items()
        if plan.identity[key] != value
    ]
    if differences:
        raise InputError(f"{folder} holds a different run: {'; '.join(differences)}. Choose another out.")
    return plan


def write_manifest(folder: Path, plan: Plan, config: dict[str, Any], device: str) -> None:
    packages = ("oracle_sim", "jax", "jaxlib", "numpy", "scipy", "pandas")
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}
    manifest = {"format_version": FORMAT_VERSION, "config": config, "versions": versions, "device": device}
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (manifest | plan.to_dict()).items())
    files.write(folder / MANIFEST, "{\n" + ",\n".join(lines) + "\n}\n")


class Reader:
    """The records of one run, in one or more folders."""

    def __init__(self, plan: Plan, folders: Iterable[Path]) -> None:
        self.plan = plan
        self.damaged: set[Path] = set()
        self._records: dict[tuple[int, int], list[tuple[int, Path]]] = defaultdict(list)
        for path in sorted(p for folder in folders for p in folder.glob(f"blocks/{plan.fingerprint}-*.zip")):
            try:
                with zipfile.ZipFile(path) as archive:
                    for name in archive.namelist():
                        part, start, stop = map(int, name.removesuffix(".npz").split("-"))
                        self._records[part, start].append((stop, path))
            except _DAMAGE:
                self.damaged.add(path)

    def longest(self, part: int, block: Block) -> Tally | None:
        """The longest sound record of the block. Checksums find the damaged ones."""
        for stop, path in sorted(self._records[part, block.start], reverse=True):
            if stop <= block.stop:
                try:
                    with zipfile.ZipFile(path) as archive:
                        return dict(np.load(io.BytesIO(archive.read(f"{part}-{block.start}-{stop}.npz"))))
                except _DAMAGE:
                    self.damaged.add(path)
        return None

    def noted(self, found: Result) -> Result:
        """With a note if `replicates` was lowered, so that the tables leave stored ones out."""
        most = max((stop for records in self._records.values() for stop, _ in records), default=0)
        if most <= self.plan.replicates or self.plan.method == "exact":
            return found
        note = f"Up to {most:,} replicates are stored. Set replicates={most} to use them."
        return replace(found, plan=replace(self.plan, notes=[*self.plan.notes, note]))

    def result(self) -> Result:
        """Whatever is stored, with the shards that owe the rest named."""
        owing: set[int] = set()

        def tally_of(part: int, start: int, stop: int) -> Tally | None:
            merged = None
            for block in self.plan.blocks(start, stop):
                record = self.longest(part, block)
                merged = tally.merge(merged, record)
                if tally.replicates(record) < block.stop - block.start:
                    owing.add(block.number % self.plan.shards)
            return merged

        found = result.collect(self.plan, tally_of)
        missing = list(found.missing)
        if owing and self.plan.shards > 1:
            names = ", ".join(f"shard {shard}" for shard in sorted(owing))
            missing.append(f"Missing or unfinished, of {self.plan.shards} shards: {names}.")
        if owing and self.damaged:
            missing.append(
                f"{len(self.damaged)} block file(s) are damaged. Rerun the command to recompute them."
            )
        return self.noted(replace(found, missing=missing))


class Writer:
    """Gathers records and saves them in one file now and then: often at first, then once a minute."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._stem = folder / "blocks" / plan.fingerprint
        self._started = self._saved = time.monotonic()
        self._finished: dict[str, bytes] = {}
        self._growing: dict[str, Tally] = {}
        # Signals are raised in the main thread, where one could land in the middle of an archive.
        self._thread = ThreadPoolExecutor(1)

    def add(self, part: int, block: Block, record: Tally) -> None:
        """`record` covers the block from its start, and replaces the last one if that was unfinished."""
        self._thread.submit(self._add, part, block, record).result()

    def save(self) -> None:
        self._thread.submit(self._save).result()

    def _add(self, part: int, block: Block, record: Tally) -> None:
        stop = block.start + tally.replicates(record)
        self._growing = {f"{part}-{block.start}-{stop}.npz": record}
        if stop == block.stop:
            self._pack()
        now = time.monotonic()
        waited = now - self._saved > min(60, 0.5 + (now - self._started) / 10)
        if waited or sum(map(len, self._finished.values())) > 2**24:
            self._save()

    def _pack(self) -> None:
        for name, record in self._growing.items():
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as arrays:
                for key, values in record.items():
                    with arrays.open(f"{key}.npy", "w") as member:
                        np.save(member, values)
            self._finished[name] = buffer.getvalue()
        self._growing = {}

    def _save(self) -> None:
        self._pack()
        if self._finished:
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, content in self._finished.items():
                    archive.writestr(name, content)
            files.write(Path(f"{self._stem}-{uuid.uuid4().hex[:16]}.zip"), buffer.getvalue())
        self._finished, self._saved = {}, time.monotonic()


def mark_failure(root: Path, task: str, details: dict[str, Any] | None) -> None:
    """Record that a task of a sweep failed, or with no `details`, that it no longer does."""
    path = root / "failures" / f"{task}.json"
    if details:
        files.write(path, json.dumps(details, indent=1))
    else:
        path.unlink(missing_ok=True)


def failures(folders: Iterable[str | Path], runs: list[Result]) -> list[str]:
    """A line for each failed task whose run has not been finished since."""
    finished = {run.plan.fingerprint for run in runs if not run.partial}
    paths = sorted(
        {path for folder in folders for path in Path(folder).expanduser().rglob("failures/*.json")}
    )
    tasks = {path: read_json(path, "overrides", "error", "run") for path in paths}
    return [
        f"The task [{' '.join(task['overrides'])}] failed: {task['error']} Its traceback is in {path}."
        for path, task in tasks.items()
        if task["run"] not in finished
    ]


def find_runs(folders: Iterable[str | Path]) -> list[Result]:
    """Every run at or beneath the folders. Shards of one run are merged wherever they lie."""
    places: dict[str, list[tuple[Plan, Path]]] = defaultdict(list)
    for folder in map(Path, folders):
        manifests = sorted(folder.expanduser().rglob(MANIFEST))
        if not manifests and not failures([folder], []):
            raise InputError(
                f"there is no run in {folder}. Give a folder with a {MANIFEST} in or beneath it."
            )
        for path in manifests:
            plan = read_plan(path.parent)
            places[plan.fingerprint].append((plan, path.parent))
    runs = []
    for copies in places.values():
        homes = [home for _, home in copies]
        settings = {str((p.replicates, p.precision, p.confidence)): (p, home) for p, home in copies}
        readings = [replace(Reader(plan, homes).result(), folder=home) for plan, home in settings.values()]
        runs.append(max(readings, key=lambda run: run.summary.replicates.sum() if len(run.summary) else 0))
    return runs
