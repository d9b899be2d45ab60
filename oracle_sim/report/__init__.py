"""A Result as files: CSV, figures, LaTeX tables and an HTML page."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from oracle_sim import files
from oracle_sim.report import latex, page, tables
from oracle_sim.results.result import Result


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    words = table.select_dtypes(exclude=["number", "bool"]).astype(str)
    table = table.assign(
        **{name: cells.str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name, cells in words.items()}
    )
    files.write(path, table.to_csv(index=False, lineterminator="\n"))
    return path


def write_tables(result: Result, folder: Path) -> list[Path]:
    filled = (name for name in ("differences", "choices") if len(getattr(result, name)))
    return [
        write_csv(getattr(result, name), folder / f"{name}.csv") for name in ("summary", "coverage", *filled)
    ]


def write_outputs(
    result: Result,
    folder: Path,
    figures: bool = True,
    *,
    width: str | float = "one",
    epsilon: Iterable[float] = tables.TARGET_EPSILONS,
) -> list[Path]:
    """Returns the paths written. Without `figures`, only the CSV files are."""
    written = write_tables(result, folder)
    if not figures:
        return written
    from oracle_sim import plotting  # late, since matplotlib is slow to import

    images, sentences, texts = [], [], tables.applicable(result, epsilon)
    for plot in (x for x in plotting.figures(result) if not x.needs(result)):
        paths = [folder / "figures" / f"{plot.name}.{kind}" for kind in ("png", "pdf")]
        if sentence := plot.sentence(result):
            sentences.append(sentence)
            for stale in paths:  # an earlier one would contradict the tables
                stale.unlink(missing_ok=True)
        else:
            content = plotting.save(plot(result, width=width), paths[0].with_suffix(""))
            images.append((plot.description(result), content))
            written += paths
    contents = {folder / "tables" / f"{name}.tex": latex.table(table) for name, table in texts.items()}
    contents[folder / "report.html"] = page.page(result, texts, images, sentences)
    for path, text in contents.items():
        files.write(path, text)
    return written + list(contents)
