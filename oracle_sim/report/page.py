"""One HTML page that holds its own figures and styles."""

import base64
from collections.abc import Iterable
from html import escape
from urllib.parse import quote

from oracle_sim.report.tables import Table
from oracle_sim.results import labels
from oracle_sim.results.findings import findings
from oracle_sim.results.result import Result

_MOST_ROWS = 2000
_INEQUALITY = (
    '<p class="inequality">J(fit) ≤ oracle + 2 × deviation, where J(f) = Pℓ<sub>f</sub> + λ‖f‖², the '
    "oracle is the least J over ‖g‖ ≤ R, and the deviation is sup |Pℓ<sub>f</sub> − "
    "P<sub>n</sub>ℓ<sub>f</sub>| over ‖f‖ ≤ S = max(R, 1/√λ).</p>"
)
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2.2rem }
.inequality { font: 1.1rem Georgia, serif; background: #f3f5f7; padding: .7rem 1rem }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(20rem, 100%), 1fr));
  gap: 1.6rem }
.wide { max-width: 52rem; margin: 1.6rem 0 } li { margin: .2rem 0 }
figure { margin: 0 } img { width: 100% } figcaption, .caption { font-size: .82rem; color: #444 }
.scroll { overflow: auto; max-height: 30rem; border-block: 1.5px solid #333;
  width: fit-content; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap;
  font-size: .88rem }
th, td { padding: .15rem .7rem; text-align: right } .words { text-align: left }
th { position: sticky; top: 0; background: #e8ecef } tr:nth-child(even) { background: #f7f8f9 }
"""


def table(table: Table) -> str:
    kinds = [' class="words"' * (column in table.words) for column in table.columns]

    def row(tag: str, cells: tuple[str, ...]) -> str:
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{escape(x)}</{tag}>" for k, x in zip(kinds, cells, strict=True))
            + "</tr>"
        )

    rows = table.rows
    cut = f" The first {_MOST_ROWS:,} of {len(rows):,} rows are shown." * (len(rows) > _MOST_ROWS)
    body = "\n".join(row("td", cells) for cells in rows[:_MOST_ROWS])
    return (
        f'<p class="caption">{escape(table.caption)}{cut}</p>\n'
        f'<div class="scroll" tabindex="0"><table>\n{row("th", tuple(table.columns))}\n{body}\n</table></div>'
    )


def _figure(caption: str, png: bytes) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    alt = escape(caption.split(". ")[0])
    return f'<figure><img src="{source}" alt="{alt}"><figcaption>{escape(caption)}</figcaption></figure>'


def listed(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def link(target: str, text: str) -> str:
    return f'<p><a href="{escape(quote(target))}">{escape(text)}</a></p>'


def gallery(figures: Iterable[tuple[str, bytes]], wide: bool = False) -> str:
    """Of captions with their PNGs."""
    return (
        f'<div class="{"wide" if wide else "figures"}">\n'
        + "\n".join(_figure(*x) for x in figures)
        + "\n</div>"
    )


def document(title: str, body: Iterable[str]) -> str:
    """`body` is HTML, made by the functions here."""
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>oracle_sim: {escape(title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{escape(title)}</h1>",
    )
    return "\n".join([*head, *body, "</body></html>\n"])


def page(
    result: Result, tables: dict[str, Table], figures: list[tuple[str, bytes]], sentences: list[str]
) -> str:
    """`sentences` stand for the figures that have nothing to show."""
    problem, plan, about = result.problem, result.plan, labels.simulated(result)
    title = f"{problem.distribution.name}, {problem.kernel.name} kernel, {problem.loss.name} loss"
    found = list(dict.fromkeys([*findings(result), *sentences]))
    body = [heading("What was found"), listed(found)] * bool(found)
    body += [heading("What was run"), _INEQUALITY, paragraph(about)]
    body += [listed([f"Solver: {plan.solver}, because {plan.solver_reason}.", *result.notes])]
    body += [heading("Figures"), gallery(figures)] * bool(figures)
    for name, content in tables.items():
        body += [
            heading(name.replace("_", " ").capitalize()),
            table(content._replace(caption=content.caption.partition(" Distribution ")[0])),
        ]
    return document(title + " (PARTIAL)" * result.partial, body)
