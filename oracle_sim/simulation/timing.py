"""How long a command will take, to about a factor of 2. The constants fit AMD EPYC cores, and an H100."""

from contextlib import suppress
from pathlib import Path

from oracle_sim import files
from oracle_sim.backend import compiling, devices
from oracle_sim.backend.batches import GPU_SPEEDUP
from oracle_sim.backend.engine import Engine
from oracle_sim.simulation.request import Request
from oracle_sim.theorem import Computed

_STARTING, _FIGURES = 1.5, 2.5
_COMPILING, _COMPILING_AN_ESTIMATOR = 2.0, 2.5  # besides the solver
_STARTING_A_CARD, _COMPILING_FOR_A_CARD = 3.0, 15.0  # more than for the CPU


def _on_cores(request: Request) -> float:
    return request.seconds / len(devices.cores()) ** 0.8


def is_brief(request: Request) -> bool:
    """Whether the CPU would finish before a card had compiled. Under a precision nobody knows."""
    return not request.precision and _on_cores(request) < _COMPILING_FOR_A_CARD


def _marker(request: Request, engine: Engine) -> Path:
    """It is there once a run that needs the same programs has finished."""
    problem, shapes = request.problem, {len(cells) for _, cells in request.groups}
    parts = (
        problem.m,
        str(problem.kernel) * request.choice.solver.brackets,
        problem.loss.name,
        request.choice.name,
    )
    asked = request.method.name, list(request.estimators), list(request.bounds), len(request.deltas)
    return compiling.place(
        "finished", engine.platform, parts, asked, request.effort, request.computed, shapes
    )


def mark_compiled(request: Request, engine: Engine) -> None:
    with suppress(OSError):
        files.write(_marker(request, engine), b"", replace=False)


def seconds(request: Request, engine: Engine, figures: bool) -> float:
    """From the command to its files. Under a precision, it is that of the first look."""
    offer, method = request.choice.offer, request.method
    cells = {cell.place for _, each in request.groups for cell in each}
    oracles = len(cells) * (3e-4 + request.choice.seconds(request.effort))
    samplers = len(request.groups) * (
        0.05 + method.preparing(request.problem, len(request.bounds) * len(request.deltas))
    )
    on_card = engine.platform != "cpu"
    total = _STARTING + _STARTING_A_CARD * engine.started_card + _FIGURES * figures + oracles + samplers
    total += request.seconds / (GPU_SPEEDUP * len(engine.devices)) if on_card else _on_cores(request)
    if not _marker(request, engine).exists():
        solving = 1 + bool(request.computed & (Computed.DEVIATION | Computed.LEAST)) + len(request.sampled)
        others = sum(not x.exact for x in request.fitters)
        total += _COMPILING + solving * offer.compiling + others * _COMPILING_AN_ESTIMATOR
        total += _COMPILING_FOR_A_CARD * on_card
    return total
