"""One HTML page that holds its own figures and styles."""

import base64
from html import escape

from oracle_sim.report.tables import Table
from oracle_sim.results import labels
from oracle_sim.results.result import Result

_MOST_ROWS = 2000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white; max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2.2rem }
.inequality { font: 1.1rem Georgia, serif; background: #f3f5f7; padding: .7rem 1rem }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(20rem, 100%), 1fr));
  gap: 1.6rem }
figure { margin: 0 } img { width: 100% } figcaption, .caption { font-size: .82rem; color: #444 }
.scroll { overflow: auto; max-height: 30rem; border-block: 1.5px solid #333;
  width: fit-content; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap;
  font-size: .88rem }
th, td { padding: .15rem .7rem; text-align: right } .words { text-align: left }
th { position: sticky; top: 0; background: #e8ecef } tr:nth-child(even) { background: #f7f8f9 }
"""


def _table(name: str, table: Table) -> str:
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
        f"<h2>{name.replace('_', ' ').capitalize()}</h2>\n"
        f'<p class="caption">{escape(table.caption)}{cut}</p>\n'
        f'<div class="scroll" tabindex="0"><table>\n{row("th", tuple(table.columns))}\n{body}\n</table></div>'
    )


def _figure(caption: str, png: bytes) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    alt = escape(caption.split(". ")[0])
    return f'<figure><img src="{source}" alt="{alt}"><figcaption>{escape(caption)}</figcaption></figure>'


def page(result: Result, tables: dict[str, Table], figures: list[tuple[str, bytes]]) -> str:
    """`figures` are captions with their PNGs."""
    problem, plan = result.problem, result.plan
    title = escape(f"{problem.distribution.name}, {problem.kernel.name} kernel, {problem.loss.name} loss")
    facts = [f"Solver: {plan.solver}, because {plan.solver_reason}.", *result.notes]
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>oracle_sim: {title}</title><style>{_STYLE}</style></head><body>",
            f"<h1>{title}{' (PARTIAL)' * result.partial}</h1>",
            '<p class="inequality">J(fit) ≤ oracle + 2 × deviation, where J(f) = Pℓ<sub>f</sub> + '
            "λ‖f‖², the oracle is "
            "the least J over ‖g‖ ≤ R, and the deviation is sup |Pℓ<sub>f</sub> − "
            "P<sub>n</sub>ℓ<sub>f</sub>| over ‖f‖ ≤ S = max(R, 1/√λ).</p>",
            f"<p>{escape(labels.simulated(result))}</p>",
            "<ul>" + "".join(f"<li>{escape(fact)}</li>" for fact in facts) + "</ul>",
            '<h2>Figures</h2>\n<div class="figures">',
            *(_figure(*figure) for figure in figures),
            "</div>",
            *(_table(*item) for item in tables.items()),
            "</body></html>\n",
        ]
    )
