"""jit finds a compiled program by its arguments' tree structure, so no two classes may share one."""

import dataclasses
import importlib
import inspect
import itertools
import pkgutil

import jax
import pytest
from support import RAMP

import oracle_sim as osim


def structures():
    """The tree structure of every pytree class in the package, with 0 in each field."""
    modules = [importlib.import_module(x.name) for x in pkgutil.walk_packages(osim.__path__, "oracle_sim.")]
    classes = {x for module in modules for _, x in inspect.getmembers(module, inspect.isclass)}
    for kind in classes:
        if not kind.__module__.startswith("oracle_sim") or inspect.isabstract(kind):
            continue
        if dataclasses.is_dataclass(kind):
            record = object.__new__(kind)
            for field in dataclasses.fields(kind):
                object.__setattr__(record, field.name, 0)
        elif hasattr(kind, "_fields"):
            record = kind(*[0] * len(kind._fields))
        else:
            continue
        if not jax.tree_util.all_leaves([record]):
            yield kind.__name__, jax.tree.structure(record)


def test_no_two_classes_have_equal_structures():
    found = list(structures())
    assert {"WaterFilling", "BestPoints", "Multinomial", "Bracket"} <= {name for name, _ in found}
    assert not [(a, b) for (a, first), (b, second) in itertools.combinations(found, 2) if first == second]


def test_margin_loss_after_ramp_loss():
    counts, margin = [[5, 45], [15, 15], [16, 4]], dataclasses.replace(RAMP, loss=osim.losses.Margin())
    oracles = [osim.analyze(problem, counts, 0.1, 1.5).oracle for problem in (RAMP, margin)]
    assert oracles == pytest.approx([0.52975, 0.59])
