"""Compiled programs, kept in memory and on disk. The user's JAX settings play no part.

A program is filed under the text that it lowers to. If it is made of our own parts alone, a signpost leads
there from their classes and static data, the shapes and our source, so a later process does not trace it.
"""

import hashlib
import math
import os
import pickle
import platform
import re
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax._src.config import persistent_cache_min_compile_time_secs  # JAX has no public way to scope it
from jax.experimental import serialize_executable
from jax.tree_util import PyTreeDef

from oracle_sim import files
from oracle_sim.backend.scope import scope
from oracle_sim.backend.tuning import Tuning

_CPU_OPTIONS: dict[str, Any] = {
    # The first pass would drop `lanes.keep` before the compiler fuses, which makes the solvers ten times
    # slower. The second cannot compile a loop in which one is left.
    "xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting",
    "xla_cpu_prefer_vector_width": 512,  # where the processor has such registers
}
# Tuning gains nothing here, and tries kernels at full size before anyone knows whether the program will fit.
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0}
_OURS = ("oracle_sim", "builtins")


class Compiled(NamedTuple):
    flat: Callable[..., Any]  # of the arguments' leaves
    bytes: int  # that one call takes on a device

    def __call__(self, *arguments: object) -> Any:
        return self.flat(*jax.tree.leaves(arguments))


def folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oracle_sim"
    return Path(os.environ.get("ORACLE_SIM_CACHE") or jax.config.values["jax_compilation_cache_dir"] or usual)


@cache
def _machine() -> str:
    """The compiler, and the instructions of this processor."""
    features = b""
    with suppress(OSError), Path("/proc/cpuinfo").open("rb") as lines:
        features = next((line for line in lines if line.startswith((b"flags", b"Features"))), b"")
    return repr(
        (
            version("jax"),
            version("jaxlib"),
            platform.machine(),
            features,
            os.environ.get("XLA_FLAGS"),
            _CPU_OPTIONS,
            _GPU_OPTIONS,
        )
    )


def _source() -> str:
    content = hashlib.sha256(repr([version("equinox"), version("numpy")]).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        content.update(path.read_bytes())
    return content.hexdigest()


_SOURCE = _source()  # as it was imported: the files may change under a running process


def place(*about: object) -> Path:
    return folder() / hashlib.sha256(repr((_machine(), about)).encode()).hexdigest()[:32]


def _nodes(structure: PyTreeDef) -> Iterator[tuple[str, str]]:
    """The module of each class in it, and the class with its static data."""
    if node := structure.node_data():
        yield node[0].__module__, f"{node[0].__qualname__} {node[1]!r} {len(structure.children())}"
    else:
        yield "builtins", "leaf"
    for child in structure.children():
        yield from _nodes(child)


def _functions(function: Any) -> Iterator[tuple[str, str]]:
    if isinstance(function, partial):
        yield "builtins", repr(function.keywords)
        for inner in (function.func, *function.args):
            yield from _functions(inner)
    else:
        yield function.__module__, function.__qualname__


def _description(function: Callable[..., Any], structure: PyTreeDef) -> str | None:
    """All that its trace depends on, if no user's code is in it but by its fingerprint."""
    parts = [*_functions(function), *_nodes(structure)]
    ours = all(module.partition(".")[0] in _OURS for module, _ in parts)
    return repr(parts) if ours and not re.search(" at 0x|<locals>|<lambda>", repr(parts)) else None


def _read(path: Path) -> Any:
    return pickle.loads(zlib.decompress(path.read_bytes()))


def _write(path: Path, content: Callable[[], object]) -> None:
    """A cache that is full or read-only, or a program that cannot be written down, only costs time."""
    with suppress(Exception):
        files.write(path, zlib.compress(pickle.dumps(content()), 1))


def _load(name: str, outputs: PyTreeDef, count: int, devices: list[jax.Device]) -> Compiled:
    (payload, size), inputs = _read(folder() / name), jax.tree.structure(((0,) * count, {}))
    return Compiled(
        serialize_executable.deserialize_and_load(payload, inputs, outputs, devices[0].client, devices), size
    )


def _build(path: Path, lowered: jax.stages.Lowered, on_cpu: bool) -> Compiled:
    # It stays out of JAX's own cache: a program read back from there loses its code when it is written again.
    with persistent_cache_min_compile_time_secs(math.inf):
        built = lowered.compile(_CPU_OPTIONS if on_cpu else _GPU_OPTIONS)
    analysis: Any = built.memory_analysis()
    size = analysis.temp_size_in_bytes + analysis.output_size_in_bytes
    _write(path, lambda: (serialize_executable.serialize(built)[0], size))
    return Compiled(built, size)


# A search takes up over a thousand memory mappings, and a process that passes Linux's 65,530 crashes.
@lru_cache(16)
def _compiled(
    function: Callable[..., Any], form: Tuning, structure: PyTreeDef, leaves: tuple[Any, ...]
) -> Compiled:
    """An entry that is absent, cut short or refused by the device is made again, and replaced."""

    def program(*values: jax.Array) -> object:
        return function(*jax.tree.unflatten(structure, values))

    devices = sorted(leaves[0].sharding.device_set, key=lambda device: device.id)
    hardware = [(x.id, x.device_kind) for x in devices], devices[0].client.platform_version
    description, shapes = _description(function, structure), [(x.shape, x.dtype, x.weak_type) for x in leaves]
    signpost = place(hardware, _SOURCE, form, description, shapes)
    with scope(form):
        with suppress(Exception):
            return _load(*_read(signpost), count=len(leaves), devices=devices)  # type: ignore[misc]
        # Every argument is kept, or programs with the same text could differ in which of them they read.
        lowered = jax.jit(program, keep_unused=True).lower(*leaves)
        path = place(hardware, lowered.as_text())
        if description:
            _write(signpost, lambda: (path.name, lowered.out_tree))
        with suppress(Exception):
            return _load(path.name, lowered.out_tree, len(leaves), devices)
        return _build(path, lowered, devices[0].platform == "cpu")


def compiled(function: Callable[..., Any], form: Tuning, *arguments: object) -> Compiled:
    """`function` is at module level, or `bound`. The arguments are arrays on devices, or stand for them."""
    arrays, structure = jax.tree.flatten(arguments)
    leaves = (
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding, weak_type=x.weak_type) for x in arrays
    )
    return _compiled(function, form, structure, tuple(leaves))


@lru_cache(256)
def bound(
    function: Callable[..., Any], *functions: Callable[..., Any], **static: Hashable
) -> Callable[..., Any]:
    """As `partial`, but the same object for the same arguments, so that its compilations are found again."""
    return partial(function, *functions, **static)
