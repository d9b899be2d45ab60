"""A user's JAX function, known by the program that it traces to."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from oracle_sim import checks
from oracle_sim.backend.scope import scope
from oracle_sim.errors import InputError


@dataclass(frozen=True)
class Traced:
    """Equal if the programs are, so a change in a function or in a value that it reads compiles again."""

    function: Callable[..., Any] = field(compare=False, repr=False)
    fingerprint: str
    output: Any = field(compare=False, repr=False)  # shapes and types
    reads: tuple[str, ...] = field(default=(), compare=False, repr=False)  # paths in its arguments


def contents(tree: object) -> str:
    """A digest of its arrays, to the digits on which two machines agree."""
    arrays = [np.nan_to_num(np.asarray(x, float)) for x in jax.tree.leaves(tree)]
    tops = [np.abs(x).max(initial=1e-300) for x in arrays]
    content = hashlib.sha256(repr([f"{top:.9g}" for top in tops]).encode())
    for x, top in zip(arrays, tops, strict=True):
        content.update(((x / top).round(9) + 0.0).tobytes())
    return content.hexdigest()[:12]


def trace(what: str, function: Callable[..., Any], *arguments: object) -> Traced:
    """`arguments` give shapes and types.

    Those that the function does not read leave no mark on the result.
    """
    with scope(), checks.users_code(what, "Write it in jax.numpy, with no Python branch on a value."):
        # A new function object each time, or JAX would answer from its cache.
        traced = jax.jit(lambda *values: function(*values)).trace(*arguments)
        text = traced.lower(lowering_platforms=("cpu",)).as_text()
    if re.search(r"\b(pure|io)_callback\b", str(traced.jaxpr)):  # nothing would tell when its Python changes
        raise InputError(f"{what} calls back into Python. Write it in jax.numpy.")
    program = traced.jaxpr.jaxpr
    read = {id(x) for x in [*program.outvars, *(x for step in program.eqns for x in step.invars)]}
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(arguments)]
    names = [path for path, x in zip(paths, program.invars, strict=True) if id(x) in read]
    content = hashlib.sha256(repr((names, text)).encode())
    for constant in traced.jaxpr.consts:
        content.update(np.asarray(constant).tobytes())
    return Traced(function, content.hexdigest()[:12], traced.out_info, tuple(names))
