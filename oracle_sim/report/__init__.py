"""A Result as files: CSV, figures, LaTeX tables and an HTML page."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from oracle_sim import files, plotting
from oracle_sim.report import latex, tables
from oracle_sim.report.page import page
from oracle_sim.results.result import Result


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    words = table.select_dtypes(exclude=["number", "bool"]).astype(str)
    table = table.assign(
        **{name: cells.str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name, cells in words.items()}
    )
    files.write(path, table.to_csv(index=False, lineterminator="\n"))
    return path


def write_outputs(
    result: Result,
    folder: Path,
    figures: bool = True,
    *,
    width: str = "one",
    epsilon: Iterable[float] = tables.TARGET_EPSILONS,
) -> list[Path]:
    """Returns the paths written. Without `figures`, only the two CSV files are."""
    written = [
        write_csv(result.summary, folder / "summary.csv"),
        write_csv(result.coverage, folder / "coverage.csv"),
    ]
    if not figures:
        return written
    images, texts = [], tables.applicable(result, epsilon)
    for plot in plotting.figures(result):
        if not plot.needs(result):
            stem = folder / "figures" / plot.name
            images.append((plot.caption(result), plotting.save(plot(result, width=width), stem)))
            written += [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
    contents = {folder / "tables" / f"{name}.tex": latex.table(table) for name, table in texts.items()}
    contents[folder / "report.html"] = page(result, texts, images)
    for path, content in contents.items():
        files.write(path, content)
    return written + list(contents)
