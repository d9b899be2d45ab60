"""The records of each earlier format, as those of the next. Block files are read as they are."""

from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest
from oracle_sim.problem import given_gram
from oracle_sim.results.plan import study_of
from oracle_sim.sampling import as_method
from oracle_sim.solvers import SOLVERS
from oracle_sim.store.schema import restore_problem

_OLD = "were computed by version 0.1.0, which"
_SHARED = ("problem", "method", "seed", "solver", "solver_reason", "node_budget", "first_block")
_PLANNED = ("identity", "deltas", "notes", "replicates", "precision", "confidence", "shards")


def _caveat(old: Record) -> str:
    """Version 0.1.0 cut small eigenvalues under a loss that jumps, and read rounding in a matrix as rank."""
    problem, solver = restore_problem(old["problem"]), SOLVERS[old["solver"]]
    gram = old["problem"]["kernel"].get("gram")
    if gram and (
        given_gram.cleaned(gram, None)[1] or (problem.loss.jumps and given_gram.fading(problem.gram))
    ):
        return f"{_OLD} read the Gram matrix's rank off its rounding. Compute them again in a new folder."
    try:
        touched = solver.is_delicate(problem)
    except InputError:  # it is now refused as ill-conditioned
        touched = True
    if not touched:
        return ""
    return (
        f"{_OLD} can be wrong where the loss jumps and the Gram matrix is nearly singular. "
        "Rerun the command to compute them again."
    )


def from_format_1(old: Record) -> tuple[Record, Record]:
    """A manifest, and its one plan."""
    provenance = {key: old[key] for key in ("config", "versions", "device")}
    caveat = _caveat(old)
    every_threshold = list(range(len(old["bounds"]) * len(old["deltas"])))

    def selection(number: int, part: Record) -> Record:
        lam, R, *schedules = zip(*part["cells"], strict=True)
        tallied = {key: part[key] for key in ("n", "oracle", "oracle_lower", "outcomes")} | {
            "archive": digest(old["identity"]),
            "number": number,
            "lam": lam,
            "R": R,
            "epsilon": [[x for by_delta in by_bound for x in by_delta] for by_bound in part["epsilon"]],
            "caveat": caveat,
        }
        return {
            "part": tallied,
            "rows": list(range(len(lam))),
            "schedules": list(zip(*schedules, strict=True)),
            "thresholds": [every_threshold] * len(lam),
        }

    manifest = {"format_version": 2, **provenance, **{key: old[key] for key in _SHARED}}
    plan = provenance | {key: old[key] for key in _PLANNED}
    plan |= {
        "estimators": [{"label": "exact", "exact": True, "parameters": {}, "fingerprint": ""}],
        "bounds": {label: {} for label in old["bounds"]},
        "statistics": [],
        "selections": [selection(*numbered) for numbered in enumerate(old["parts"])],
    }
    return manifest | {"study": study_of(old["identity"])}, plan


def current_plan(plan: Record) -> Record:
    """From format 2 on. Plans are never rewritten, so a folder may mix formats: what a plan has is kept."""

    # Only importance sampling ruled any epsilon out, and the intervals stay as they were written.
    largest = 1.0 if as_method(plan["identity"]["method"]).per_ball else 1e300

    def selection(old: Record) -> Record:
        part = old["part"]
        exact = [[0.0] * len(row) for row in part["epsilon"]]
        absent = {"epsilon_mcse": exact, "largest": [largest] * len(exact), "aimed": False, "tie_rule": 0}
        return old | {"part": absent | part}

    return plan | {
        "estimators": [{"candidates": []} | x for x in plan["estimators"]],
        "selections": [selection(x) for x in plan["selections"]],
    }
