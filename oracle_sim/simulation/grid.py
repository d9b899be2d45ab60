"""The cells (n, lam, R) of a run, and the limits on their number."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from oracle_sim import checks, naming
from oracle_sim.errors import InputError
from oracle_sim.naming import rounded
from oracle_sim.results.plan import CONSTANT, Cell
from oracle_sim.simulation import settings
from oracle_sim.simulation.schedules import as_schedule

MAX_CELLS_PER_N, MAX_CELLS, MAX_ROWS, MAX_CELL_POINTS = 2_500, 25_000, 500_000, 10_000_000
WAY_OUT = "Split the cells over the jobs of a multirun."
_CHECKS = {"lam": settings.penalty, "R": settings.radius}

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class Grid:
    cells: dict[int, list[Cell]]  # by n
    schedules: dict[tuple[str, str], Schedule]  # by axis and label

    def __len__(self) -> int:
        return sum(map(len, self.cells.values()))


def _schedules(axis: str, values: list[object]) -> list[tuple[str, Schedule]]:
    def checked(label: str, function: Callable[[int], object]) -> Schedule:
        def at(n: int) -> float:
            with checks.users_code(f"the schedule {label}(n={n}) of {axis}"):
                return _CHECKS[axis](function(n))

        return at

    given = [as_schedule(axis, value) for value in values]
    labels = zip(given, naming.numbered([label for label, _ in given]), strict=True)
    return [(old if old == CONSTANT else new, checked(new, function)) for (old, function), new in labels]


def _distinct(schedules: list[tuple[str, Schedule]], n: int) -> list[tuple[float, str]]:
    values = [(schedule(n), label) for label, schedule in schedules]
    return sorted({(rounded(x), label): (x, label) for x, label in values}.values())


def build(given: settings.Settings, m: int, thresholds: int) -> Grid:
    """For m points, and so many `thresholds` in each cell."""
    sizes = sorted({settings.sample_size(x) for x in checks.listed("n", given.n, MAX_CELLS, WAY_OUT)})
    values = {axis: checks.listed(axis, getattr(given, axis), MAX_CELLS_PER_N, WAY_OUT) for axis in _CHECKS}
    per_n = len(values["lam"]) * len(values["R"])
    for what, size, limit in (
        ("cells for each n", per_n, MAX_CELLS_PER_N),
        ("cells", per_n * len(sizes), MAX_CELLS),
        ("coverage rows", per_n * len(sizes) * thresholds, MAX_ROWS),
        ("cells for each n times points", per_n * m, MAX_CELL_POINTS),
    ):
        if size > limit:
            raise InputError(f"the grid has {size:,} {what}, past the limit of {limit:,}. {WAY_OUT}")
    axes = {axis: _schedules(axis, values[axis]) for axis in _CHECKS}
    pairs = {n: product(_distinct(axes["lam"], n), _distinct(axes["R"], n)) for n in sizes}
    return Grid(
        {n: [Cell(lam, R, by_lam, by_R) for (lam, by_lam), (R, by_R) in pairs[n]] for n in sizes},
        {(axis, label): x for axis in axes for label, x in axes[axis] if label != CONSTANT},
    )
