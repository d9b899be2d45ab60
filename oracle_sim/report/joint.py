"""One set of tables and figures for the runs beneath some folders."""

import json
import os
import re
from itertools import product
from pathlib import Path
from typing import Any

from oracle_sim import files, plotting
from oracle_sim.errors import InputError
from oracle_sim.plotting import comparison, marks
from oracle_sim.report import page, write_outputs, write_tables
from oracle_sim.results import labels
from oracle_sim.results.result import Result
from oracle_sim.results.studies import Joined, side_by_side
from oracle_sim.store.folder import MANIFEST, OUTPUTS, read_json

MARKER = "report.json"
_COMPARED = ("deviation", "oracle", "bound", "error", "population_objective")
_MOST_LINES = 6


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


def _comparisons(joined: Joined, folder: Path, width: str | float) -> list[Path]:
    """A figure for each main quantity against each setting that was swept, and a page that holds them."""
    settings, summary = joined.differing, joined.summary
    swept = [x for x in settings if summary[x].nunique() > 1 and x != "features"]
    # A solver is no cause where it follows from another setting.
    swept = [x for x in swept if x not in ("solver", "effort") or not set(swept) - {"solver", "effort"}]
    quantities = [
        y for y in _COMPARED if joined.has("deviation_mean" if y == "bound" else y) or joined.has(f"{y}_mean")
    ]
    images, written = [], []
    for x, y in product(swept, quantities):
        of_fit = y in _COMPARED[3:] and summary.estimator.nunique() > 1
        by = "estimator" if of_fit else "R" if y == "oracle" else "n"
        values = summary[by].unique()
        shown = joined.select(**{by: values[marks.spread_out(len(values), _MOST_LINES)].tolist()})
        options: dict[str, Any] = {"y": y, "x": x, "by": by if len(values) > 1 else None}
        figure = comparison.compare(shown, **options, width=width)
        if plotting.data(figure).x.nunique() > 1:
            stem = folder / "figures" / re.sub(r"[^\w-]", "_", f"{y}_by_{x}")
            images.append((comparison.caption(shown, **options), plotting.save(figure, stem)))
            written += [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
    body = [page.gallery(images), page.listed(joined.notes), page.heading("Each study")]
    body += [page.link(f"{name}/report.html", labels.simulated(x)) for name, x in joined.studies.items()]
    title = (
        f"{len(joined.studies)} studies, by {', '.join(swept) or 'problem'}" + " (PARTIAL)" * joined.partial
    )
    files.write(folder / "report.html", page.document(title, body))
    return [*written, folder / "report.html"]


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
        joined = side_by_side(results)
        written = [
            path for name, x in joined.studies.items() for path in write_outputs(x, folder / name, **options)
        ]
        written += write_tables(joined, folder) + _comparisons(joined, folder, options.get("width", "one"))
    for stale in set(earlier) - set(written):
        stale.unlink(missing_ok=True)
    _mark(folder, sources, written)
    return folder
