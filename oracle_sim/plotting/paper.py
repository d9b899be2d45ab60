"""Page sizes, fonts and saving, and the wrapper that gives every figure the same signature."""

import io
import logging
import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from oracle_sim import files
from oracle_sim.errors import InputError
from oracle_sim.results import labels
from oracle_sim.results.result import Result

INCHES = {"one": (3.25, 3.0), "two": (6.5, 2.7)}
POINTS = 8
_STYLE: Any = {
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize", "legend.fontsize"), POINTS),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), POINTS),
    "font.family": ["DejaVu Serif", "DejaVu Sans"],  # both come with matplotlib
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "ps.fonttype": 42,
    "text.parse_math": False,  # a user's label stays text, and no script shrinks below 8 pt
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "hatch.linewidth": 0.5,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.dpi": 300,
}

logging.getLogger("fontTools").setLevel(logging.WARNING)  # it reports every glyph that it embeds


def style() -> AbstractContextManager[Any]:
    """The figures' fonts and line widths, for whatever is drawn or saved inside the `with` block."""
    return mpl.rc_context(_STYLE)


class _PaperFigure(Figure):
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():  # the font type is read when saving
            super().savefig(*args, **kwargs)


def canvas(width: str = "one", columns: int = 1) -> list[Axes]:
    """Empty axes, side by side on a figure "one" or "two" columns wide."""
    if width not in INCHES:
        raise InputError(f"width={width!r} is unknown. Choose 'one' or 'two' columns.")
    with style():
        figure = _PaperFigure(
            figsize=(INCHES[width][0], INCHES["one" if columns > 1 else width][1]), layout="constrained"
        )
        FigureCanvasAgg(figure)  # keeps one renderer, and so its measurements of text
        return list(figure.subplots(1, columns, squeeze=False)[0])


def save(figure: Figure, stem: str | Path) -> bytes:
    """Write `stem`.png and `stem`.pdf, reproducibly, and return the PNG."""
    png, pdf, layout = io.BytesIO(), io.BytesIO(), figure.get_layout_engine()
    with style():
        if layout:  # laid out once here, the figure is drawn twice and not four times
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        figure.set_layout_engine(layout)
    files.write(Path(f"{stem}.png"), png.getvalue())
    files.write(Path(f"{stem}.pdf"), pdf.getvalue())
    return png.getvalue()


def _characters(ax: Axes) -> int:
    """About how many fit across the axes' share of the figure."""
    spec = ax.get_subplotspec()
    share = len(spec.colspan) / spec.get_gridspec().ncols if spec else ax.get_position().width
    return max(16, int(15 * (share * ax.figure.bbox.width / ax.figure.dpi - 0.6)))


def _legend(ax: Axes) -> None:
    """Beside wide axes and beneath narrow ones, so that it never hides data."""
    handles, names = ax.get_legend_handles_labels()
    if not handles:
        return
    room = _characters(ax)
    names = [textwrap.fill(name.strip(), min(room - 6, 34)) for name in names]
    longest = max(len(line) for name in names for line in name.split("\n"))
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.01, 0.5)}
    if room < 70:
        beneath = mpl.transforms.offset_copy(
            ax.transAxes, ax.get_figure(root=True), x=-10, y=-28, units="points"
        )
        columns = max(1, min(3, (room + 9) // (longest + 6)))
        place = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": beneath,
            "ncols": columns,
        }
    ax.legend(
        handles,
        names,
        frameon=False,
        columnspacing=1,
        handletextpad=0.5,
        labelspacing=0.25,
        borderpad=0,
        **place,
    )


@dataclass(frozen=True)
class Plot:
    """`draw` returns the values that it held, and its docstring is the caption."""

    draw: Callable[[Result, Axes], str]
    needs: Callable[[Result], str | None]  # what the result lacks, if anything

    @property
    def name(self) -> str:
        return self.draw.__name__

    def description(self, result: Result) -> str:
        return " ".join((self.draw.__doc__ or "").split()).format(level=labels.level(result))

    def caption(self, result: Result) -> str:
        return f"{self.description(result)} {labels.simulated(result)}"

    def __call__(
        self, result: Result, ax: Axes | None = None, *, width: str = "one", **cell: object
    ) -> Figure:
        result = result.select(**cell)
        if lacking := ("a finished block" if result.summary.empty else self.needs(result)):
            raise InputError(
                f"the figure {self.name} needs {lacking}, which the result lacks. Simulate with that."
            )
        ax = ax or canvas(width)[0]
        with style():
            flags = ["PARTIAL"] * result.partial + ["bracketed"] * bool(result.summary.open_gaps.any())
            title = "; ".join(filter(None, [self.draw(result, ax), *flags]))
            ax.set_title(textwrap.fill(title, _characters(ax)), parse_math=False)
            _legend(ax)
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure


def plot(
    *, bounds: bool = False, several: tuple[str, ...] = ()
) -> Callable[[Callable[[Result, Axes], str]], Plot]:
    """For a figure that needs `bounds`, or `several` values in these columns."""

    def needs(result: Result) -> str | None:
        if bounds and result.coverage.empty:
            return "a bound"
        for column in several:
            table = result.summary.assign(all=0).groupby("all" if column == "n" else "n")
            if table[column].nunique().max() < 2:
                return f"several values of {column}"
        return None

    return lambda draw: Plot(draw, needs)
