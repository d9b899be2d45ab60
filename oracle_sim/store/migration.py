"""A manifest of format 1, as the manifest and the one plan of format 2.

Its block files are read as they are.
"""

from typing import Any

from oracle_sim.naming import digest
from oracle_sim.results.plan import study_of
from oracle_sim.store.schema import FORMAT_VERSION

_SHARED = ("problem", "method", "seed", "solver", "solver_reason", "node_budget", "first_block")
_PLANNED = ("identity", "deltas", "notes", "replicates", "precision", "confidence", "shards")


def from_format_1(old: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    provenance = {key: old[key] for key in ("config", "versions", "device")}
    every_threshold = list(range(len(old["bounds"]) * len(old["deltas"])))

    def selection(number: int, part: dict[str, Any]) -> dict[str, Any]:
        lam, R, *schedules = zip(*part["cells"], strict=True)
        tallied = {key: part[key] for key in ("n", "oracle", "oracle_lower", "outcomes")} | {
            "archive": digest(old["identity"]),
            "number": number,
            "estimator": [0] * len(lam),
            "lam": lam,
            "R": R,
            "epsilon": [[x for by_delta in by_bound for x in by_delta] for by_bound in part["epsilon"]],
            "caveat": "",
        }
        return {
            "part": tallied,
            "rows": list(range(len(lam))),
            "schedules": list(zip(*schedules, strict=True)),
            "thresholds": [every_threshold] * len(lam),
        }

    manifest = {"format_version": FORMAT_VERSION, **provenance, **{key: old[key] for key in _SHARED}}
    plan = provenance | {key: old[key] for key in _PLANNED}
    plan |= {
        "estimators": [{"label": "exact", "exact": True, "parameters": {}, "fingerprint": ""}],
        "bounds": {label: {} for label in old["bounds"]},
        "statistics": [],
        "selections": [selection(*numbered) for numbered in enumerate(old["parts"])],
    }
    return manifest | {"study": study_of(old["identity"])}, plan
