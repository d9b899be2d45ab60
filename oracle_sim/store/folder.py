"""One run folder: a manifest that names its study, and a plan for each command that asked for something new.

Like blocks, plans are only ever added, so processes that grow a folder at once lose nothing of each other's.
"""

import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import cattrs

from oracle_sim import files
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest
from oracle_sim.results.plan import Plan, Selection, study_of
from oracle_sim.results.result import Result
from oracle_sim.store import migration, schema
from oracle_sim.store.blocks import Reader
from oracle_sim.store.schema import FORMAT_VERSION, Manifest, PlanRecord, Provenance

MANIFEST = "manifest.json"
OUTPUTS = (
    "summary.csv",
    "coverage.csv",
    "differences.csv",
    "choices.csv",
    "figures",
    "tables",
    "report.html",
    "replicates.csv",
)


def read_json(path: Path, *keys: str) -> Record:
    """One of our own files, which must have these keys."""
    with suppress(ValueError, AttributeError):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content.keys() >= set(keys):
            return content
    raise InputError(f"{path} is damaged, or was not written by oracle_sim. Restore it, or move it away.")


def _text(record: Mapping[str, object]) -> str:
    return "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(x)}" for key, x in record.items()) + "\n}\n"


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (cattrs.BaseValidationError, LookupError, TypeError, ValueError) as error:
        cause = (
            cattrs.transform_error(error)[0] if isinstance(error, cattrs.BaseValidationError) else repr(error)
        )
        raise InputError(f"{path} is damaged ({cause:.100}). Restore it, or use another folder.") from error


def _plan(content: Record) -> PlanRecord:
    return cattrs.structure(migration.current_plan(content), PlanRecord)


def _read(folder: Path) -> tuple[Manifest, dict[Path, PlanRecord]]:
    """In today's format, with the plans from the oldest to the newest. Nothing is written."""
    path = folder / MANIFEST
    content = read_json(path, "format_version")
    with _parsing(path):
        if (found := content["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {found}, and this version reads up to {FORMAT_VERSION}. Upgrade "
                "oracle_sim."
            )
        if found == 1:
            content, only = migration.from_format_1(content)
            return cattrs.structure(content, Manifest), {path: _plan(only)}
        manifest, plans = cattrs.structure(content, Manifest), {}
    for path in sorted(folder.glob("plans/[0-9]*.json")):
        with _parsing(path):
            plans[path] = _plan(read_json(path))
    # Two studies that raced for an empty folder may each have left a plan.
    plans = {path: x for path, x in plans.items() if study_of(x["identity"]) == manifest["study"]}
    if not plans:
        raise InputError(f"{folder} has a manifest but no plans. Restore its plans/, or use another folder.")
    return manifest, plans


def read_plans(folder: Path) -> list[Plan]:
    """From the newest to the oldest."""
    (manifest, records), plans = _read(folder), []
    with _parsing(folder / MANIFEST):
        problem = schema.restore_problem(manifest["problem"])
    for path, record in reversed(records.items()):
        with _parsing(path):
            plans.append(schema.restore_plan(manifest, problem, record))
    return plans


def _refuse_other(folder: Path, there: Record, here: Record) -> None:
    def difference(key: str) -> str:
        values = f"{key} is {there.get(key)!s:.80} there and {here.get(key)!s:.80} here"
        return f"the {key} differs" if key == "distribution" or len(f"{here.get(key)}") > 80 else values

    if differences := [difference(key) for key in there | here if there.get(key) != here.get(key)]:
        raise InputError(f"{folder} holds a different run: {'; '.join(differences)}. Choose another out.")


def plans_to_grow(folder: Path, identity: Record) -> list[Plan]:
    """The plans that `folder` holds, newest first. Refuses a folder with other results in it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file. Give a folder.")
    taken = [name for name in OUTPUTS if (folder / name).exists()]  # before the manifest, which comes first
    if not (folder / MANIFEST).exists():
        if taken:
            raise InputError(
                f"{folder} already holds {taken[0]}, which a run would overwrite. Choose another out."
            )
        return []
    plans = read_plans(folder)
    _refuse_other(folder, study_of(plans[0].identity), study_of(identity))
    return plans


def _append(folder: Path, record: PlanRecord) -> None:
    """Unless the newest plan asks the same."""
    name = digest({key: x for key, x in record.items() if key not in Provenance.__annotations__})
    number, _, newest = max((x.stem for x in folder.glob("plans/[0-9]*.json")), default="0").partition("-")
    if newest != name:
        files.write(folder / "plans" / f"{int(number) + 1:06}-{name}.json", _text(record), replace=False)


def _migrate(folder: Path) -> None:
    """The old manifest is copied, and replaced last: stopped at any step, the folder is still whole."""
    path = folder / MANIFEST
    old = path.read_bytes()
    if (found := json.loads(old)["format_version"]) < FORMAT_VERSION:
        manifest, plans = _read(folder)
        files.write(folder / f"manifest.format{found}.json", old, replace=False)
        if path in plans:
            _append(folder, plans[path])
        if manifest["format_version"] < FORMAT_VERSION:  # or else another process has just migrated it
            files.write(path, _text({**manifest, "format_version": FORMAT_VERSION}))


def add_plan(folder: Path, plan: Plan, config: Record, device: str) -> None:
    packages = ("oracle_sim", "jax", "jaxlib", "numpy", "scipy", "pandas")
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}
    provenance, path = Provenance(config=config, versions=versions, device=device), folder / MANIFEST
    record = schema.plan_record(plan, provenance)
    if not path.exists():
        _append(folder, record)  # first, so that no manifest is ever without a plan
        files.write(path, _text(schema.manifest(plan, provenance)), replace=False)
    stored = read_json(path, "format_version")  # another job may have taken the folder meanwhile
    _refuse_other(folder, stored.get("study") or study_of(stored["identity"]), study_of(plan.identity))
    _migrate(folder)
    _append(folder, record)


def _covers(new: Plan, old: Plan) -> bool:
    """Whether a cell's rows under `new` include those under `old`."""
    return (
        set(old.bounds) <= set(new.bounds)
        and ({x.label for x in old.estimators} or {""}) <= ({x.label for x in new.estimators} or {""})
        and {x.name for x in old.statistics} <= {x.name for x in new.statistics}
        and (not old.bounds or set(old.deltas) <= set(new.deltas))
    )


def _unanswered(plan: Plan, newer: list[Result], reader: Reader) -> list[Selection]:
    """The plan's cells that no `newer` result takes the place of."""
    # A newer plan that was cut short hides only what it resumes.
    # Any finished one hides what was never begun.
    finished, covered, resumed = set(), set(), set()
    for result in newer:
        for selection in result.plan.selections:
            cells = set() if result.partial else set(selection.keys)
            finished |= cells
            if _covers(result.plan, plan):
                covered |= cells
                resumed |= {(selection.part.address, key) for key in selection.keys}
    found = []
    for selection in plan.selections:
        part = selection.part
        hidden = covered if reader.stored(part, plan.blocks(0, plan.total(part))) else finished
        kept = [
            i
            for i, key in enumerate(selection.keys)
            if key not in hidden and (part.address, key) not in resumed
        ]
        found += [selection.keeping(kept)] if kept else []
    return found


def results(plans: list[Plan], reader: Reader, newest: Result | None = None) -> list[Result]:
    """All that a folder holds: each plan's cells, less those that a newer plan has asked for again.

    `plans` are newest first, and `newest` is the Result of the first, if it is at hand.
    """
    found = [newest or reader.result(plans[0])]
    for plan in plans[1:]:
        if selections := _unanswered(plan, found, reader):
            # The rule for stopping at a precision depends on the level, so such a plan keeps its own.
            confidence = plan.confidence if plan.precision else plans[0].confidence
            note = f"Cells that stopped at an earlier precision keep their {100 * confidence:g}% intervals."
            notes = plan.notes + [note] * (confidence != plans[0].confidence)
            found.append(
                reader.result(replace(plan, selections=selections, confidence=confidence, notes=notes))
            )
    return found
