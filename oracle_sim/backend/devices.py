"""Which cores and cards a process may use, and starting JAX on no more of them than were asked for."""

import os
import subprocess
from importlib.util import find_spec
from itertools import takewhile

import jax
from jax._src.xla_bridge import backends_are_initialized
from jax.extend.backend import clear_backends

from oracle_sim.backend.scope import refuse_forked
from oracle_sim.errors import InputError

# Whether we started JAX without a GPU that it might have found.
_state = {"held back": False}


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cards() -> list[str]:
    """The visible cards, as CUDA_VISIBLE_DEVICES names them. CUDA is not started in this process."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA reads the list up to the first entry that names no card, such as -1.
        names = (name.strip() for name in visible.split(","))
        return list(takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [str(i) for i in range(sum(line.startswith(b"GPU ") for line in listing.splitlines()))]


def start_on_cpu() -> None:
    """Left to itself, JAX starts every platform on its first use, whichever one is asked for."""
    refuse_forked()
    if not backends_are_initialized():
        platforms = jax.config.values["jax_platforms"]
        jax.config.update("jax_platforms", "cpu")
        try:
            jax.local_devices(backend="cpu")
        finally:
            jax.config.update("jax_platforms", platforms)
        _state["held back"] = platforms != "cpu" and bool(platforms or find_spec("jax_plugins"))


def host() -> list[jax.Device]:
    """The CPU, once JAX has started, unless the user's `jax_platforms` left it out."""
    try:
        return jax.local_devices(backend="cpu")
    except RuntimeError:
        return []


def find(device: str) -> list[jax.Device]:
    """JAX's devices for the setting `device`. A user's own `jax_platforms` decides what JAX starts."""
    refuse_forked()
    if device not in ("auto", "cpu", "gpu", "cuda"):
        raise InputError(f"device={device!r} is unknown. Choose auto, cpu or gpu.")
    # Preallocation would starve a second job on the same card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    platforms = jax.config.values["jax_platforms"]
    if device == "cpu" and not platforms:
        start_on_cpu()
    elif device != "cpu" and _state["held back"]:
        _state["held back"] = False
        clear_backends()  # JAX adds no platform once it has started
    try:
        return jax.local_devices(backend=None if device == "auto" else device)
    except (RuntimeError, AssertionError):
        asked = f"device={device}" + (f" with JAX_PLATFORMS={platforms}" if platforms else "")
        raise InputError(
            f"{asked} asks for a device that JAX cannot find. A GPU needs an NVIDIA driver and the cuda12 or "
            "cuda13 extra; to run without one, set device=cpu and leave JAX_PLATFORMS unset."
        ) from None
