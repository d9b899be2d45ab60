"""Page sizes, fonts, legends and saving."""

import io
import logging
import math
import textwrap
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from oracle_sim import checks, files
from oracle_sim.errors import InputError

Width = str | float
INCHES = {"one": 3.25, "two": 6.5}
POINTS = 8
_WIDE = 5.2  # inches from which a legend stands beside its axes
_FONT_TYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # publishers reject the default, Type 3
_STYLE: Any = {
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize", "legend.fontsize"), POINTS),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), POINTS),
    **_FONT_TYPE,
    "font.family": ["DejaVu Serif", "DejaVu Sans"],  # both come with matplotlib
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
# What would make two savings of a figure differ.
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}, "dpi": 300},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}

logging.getLogger("fontTools").setLevel(logging.WARNING)  # it reports every glyph that it embeds


def style(ours: bool = True) -> AbstractContextManager[Any]:
    """The figures' fonts and line widths, for whatever is drawn inside the `with` block."""
    return mpl.rc_context(_STYLE) if ours else nullcontext()


class _PaperFigure(Figure):
    styled = True

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # Ticks and the font type are settled when saving.
        with style(self.styled), mpl.rc_context(_FONT_TYPE):
            super().savefig(*args, **kwargs)

    def show(self, warn: bool = True) -> None:
        """In a window, or wherever pyplot shows figures."""
        from matplotlib import pyplot  # it starts a backend

        pyplot.figure(FigureClass=lambda **_: self, dpi=self.dpi)  # type: ignore[arg-type]
        pyplot.show()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """pyplot does not know of it, so a notebook shows it once."""
        return _content(self, "png"), {"width": round(130 * self.get_figwidth())}


def inches(width: Width) -> float:
    if isinstance(width, str) and width in INCHES:
        return INCHES[width]
    if not isinstance(checks.plain(width), Real):
        raise InputError(f"width={width!r:.60} is unknown. Choose 'one' or 'two' columns, or give inches.")
    return checks.within("width", width, 2, 50)


def canvas(width: Width = "one", columns: int = 1, *, styled: bool = True) -> list[Axes]:
    """Empty axes, side by side on a figure "one" or "two" columns wide, or so many inches."""
    each = inches(width) / columns
    with style(styled):
        height = max(2.7, 0.4 * each) if each >= _WIDE else max(2.6, 0.6 * each + 0.65)
        figure = _PaperFigure(figsize=(inches(width), height), layout="constrained")
        figure.styled = styled
        FigureCanvasAgg(figure)  # keeps one renderer, and so its measurements of text
        return list(figure.subplots(1, columns, squeeze=False)[0])


def _content(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with mpl.rc_context(_FONT_TYPE | {"svg.hashsalt": "oracle_sim"}):
        figure.savefig(buffer, format=kind, **_OPTIONS.get(kind, {}))
    return buffer.getvalue()


def save(figure: Figure, path: str | Path) -> bytes:
    """Write the format that the suffix names, or with none a PNG and a PDF. Returns the first's content.

    The files are reproducible, and have no Type 3 fonts.
    """
    path, layout = Path(path).expanduser(), figure.get_layout_engine()
    suffix = path.suffix.removeprefix(".").lower()
    if suffix in figure.canvas.get_supported_filetypes():
        files.write(path, content := _content(figure, suffix))
        return content
    once = isinstance(figure, _PaperFigure) and layout is not None
    if once and layout:  # laid out here, it is drawn twice and not four times
        with style(getattr(figure, "styled", False)):
            layout.execute(figure)
        figure.set_layout_engine("none")
    contents = {kind: _content(figure, kind) for kind in ("png", "pdf")}
    if once:
        figure.set_layout_engine(layout)
    for kind, content in contents.items():
        files.write(Path(f"{path}.{kind}"), content)
    return contents["png"]


def _room(ax: Axes) -> float:
    """The axes' share of the figure's width, in inches."""
    spec = ax.get_subplotspec()
    share = len(spec.colspan) / spec.get_gridspec().ncols if spec else ax.get_position().width
    return share * ax.figure.bbox.width / ax.figure.dpi


def _characters(ax: Axes) -> int:
    """About how many fit across the axes."""
    return max(16, int(15 * (_room(ax) - 0.6) * POINTS / mpl.rcParams["font.size"]))


def literal(*texts: Text) -> None:
    """A user's label stays text, whatever their style says of dollars and LaTeX."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def _legend(ax: Axes) -> None:
    """Beside wide axes and beneath narrow ones, so that it never hides data. Our figure grows to hold it."""
    handles, names = ax.get_legend_handles_labels()
    if not handles:
        return
    room, figure = _characters(ax), ax.get_figure(root=True)
    assert figure is not None
    beside = _room(ax) >= _WIDE
    names = [textwrap.fill(name.strip(), 30 if beside else room - 2) for name in names]
    lines = [line for name in names for line in name.split("\n")]
    columns = 1 if beside else max(1, min(3, (room + 9) // (max(map(len, lines)) + 6)))
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.01, 0.5)}
    if not beside:
        drop = 3.5 * mpl.rcParams["font.size"]
        beneath = mpl.transforms.offset_copy(ax.transAxes, figure, x=-10, y=-drop, units="points")
        place = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": beneath,
            "ncols": columns,
        }
    place |= {"columnspacing": 1, "handletextpad": 0.5, "labelspacing": 0.25, "borderpad": 0}
    literal(*ax.legend(handles, names, frameon=False, **place).get_texts())
    if isinstance(figure, _PaperFigure):
        needed = math.ceil(len(lines) / columns) * 1.3 * mpl.rcParams["font.size"] / 72
        figure.set_figheight(
            max(figure.get_figheight(), needed + (0.8 if beside else 0.6 * _room(ax) + 0.45))
        )


def finish(ax: Axes, title: str) -> Figure:
    parts = [part.replace(" = ", "\0=\0") for part in title.split(", ")]  # a setting stays on one line
    wrapped = textwrap.fill(", ".join(parts), _characters(ax)).replace("\0", " ")
    literal(ax.set_title(wrapped), ax.xaxis.label, ax.yaxis.label)
    _legend(ax)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure
