"""Ways to average over samples, each with its own sampler and intervals."""

from oracle_sim.errors import InputError
from oracle_sim.sampling.enumeration import Exact
from oracle_sim.sampling.monte_carlo import MonteCarlo
from oracle_sim.sampling.protocol import Method
from oracle_sim.sampling.rare_event import RareEvent

__all__ = ["METHODS", "Method", "as_method"]

METHODS: dict[str, Method] = {method.name: method for method in (MonteCarlo(), Exact(), RareEvent())}


def as_method(name: object) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"method={name!r:.60} is unknown. Choose {', '.join(METHODS)}.")
    return METHODS[name]
