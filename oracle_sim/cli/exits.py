"""How a command ends when it cannot finish: with a short message and a non-zero status."""

import errno
import gc
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from types import FrameType

from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from oracle_sim.cli.config import options_with
from oracle_sim.errors import InputError, TheoremViolated

_RESUME = "Finished blocks are kept: rerun the same command to continue."
_EXPECTED = (InputError, TheoremViolated, HydraException, OmegaConfBaseException, YAMLError)
_FULL = os.environ.get("HYDRA_FULL_ERROR") == "1"  # as the user set it
# The messages printed so far by this process's command. A launcher's worker runs no command, and has None.
_printed: list[str] | None = None
# The signals that this process has received.
_received: list[signal.Signals] = []


def _from_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _from_interrupt(error.__context__))


def _interrupt(number: int, frame: FrameType | None) -> None:
    _received.append(signal.Signals(number))
    # Slurm repeats its signals, which must not cut the saving short. A second Ctrl-C is meant to.
    if number == signal.SIGINT or not _from_interrupt(sys.exception()):
        raise KeyboardInterrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised in a finalizer, or in JAX's callback for the collector."""
    if _received and lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, _received[:1]).start()
    else:
        sys.__unraisablehook__(lost)


def exit_if_stopped() -> None:
    """Whatever the interrupt has turned into: inside a lock's own code, it becomes a RuntimeError."""
    if _received:
        with suppress(OSError):
            sys.stdout.flush()
        print(f"Stopped by {_received[0].name}. {_RESUME}", file=sys.stderr, flush=True)
        # An interrupted compilation goes on in a thread of XLA's, and would crash an orderly shutdown.
        os._exit(128 + _received[0])


def one_line(error: BaseException) -> str:
    """The cause and the way out, without Hydra's search path and type names."""
    if isinstance(error, OSError) and error.errno:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        way_out = f"Free some space. {_RESUME}" if full else "Check that path, or choose another out."
        return f"cannot use {error.filename or 'a file'}: {error.strerror}. {way_out}"
    text = re.split("Config search path|    full_key|See https://hydra", str(error))[0].strip()
    if isinstance(error, OverrideParseException):
        key, _, value = error.override.partition("=")
        return f"""{error.override} cannot be parsed. Check its brackets, or write '{key}="{value}"'."""
    if unknown := re.search(
        r"Could not override '(.*?)'\.\s+(?:No match in the defaults list\.\s+)?To append", text
    ):
        group, _, key = unknown[1].partition(".")
        if having := options_with(group, key):
            return (
                f"the run has a {group} with no key {key}, which only {' and '.join(having)} have. Choose "
                f"one of those, or in a preset's sweep write ++{unknown[1]}=... to give it to just them."
            )
        return f"the key {unknown[1]} is unknown. Add --help to see the keys of the groups chosen."
    if "Could not find 'hydra/launcher/submitit" in text:
        return "launcher=slurm needs hydra-submitit-launcher. Install oracle_sim with its cluster extra."
    if text.startswith("Error merging override") and error.__cause__:
        text += f": {one_line(error.__cause__)}"
    return " ".join(text.replace(":\n\t", ": ").replace("\n\t", ", ").replace("'\n\n", "'. ").split())


def _expected(error: BaseException) -> bool:
    """Whether it was raised on purpose, by us or by Hydra, or is the system's word on a file."""
    from_launcher = "submitit" in traceback.extract_tb(error.__traceback__)[-1].filename
    return isinstance(error, _EXPECTED) or from_launcher or (isinstance(error, OSError) and bool(error.errno))


def message(error: BaseException) -> str:
    if _expected(error):
        return f"Error: {one_line(error)}"
    where = traceback.format_tb(error.__traceback__)[-1]
    text = f"Unexpected error:\n{where}{''.join(traceback.format_exception_only(error))}"
    return text + ("" if _FULL else "Set HYDRA_FULL_ERROR=1 for the whole traceback.")


def fail(text: str, error: BaseException | None = None) -> None:
    """Print the message, unless another job has, and let the command end with status 1."""
    assert _printed is not None
    if text not in _printed:
        if _FULL and error:
            traceback.print_exception(error)
        print(text, file=sys.stderr)
        _printed.append(text)


def reported(task: Callable[[DictConfig], None]) -> Callable[[DictConfig], None]:
    """For Hydra's task. A job that fails prints its message, and the rest of the sweep goes on."""

    @wraps(task)
    def reporting(config: DictConfig) -> None:
        try:
            task(config)
        except Exception as error:
            exit_if_stopped()
            if _printed is None:
                traceback.print_exc()  # the launcher would log the task as completed
                raise
            fail(message(error), error)

    return reporting


@contextmanager
def stoppable(*numbers: signal.Signals) -> Iterator[None]:
    """Around a job in a launcher's worker. On these signals it saves, and exits with 128 + the signal."""
    sys.unraisablehook = _interrupt_again
    try:
        before = {number: signal.signal(number, _interrupt) for number in numbers}
        yield
        for number, handler in before.items():
            signal.signal(number, handler)
    finally:
        exit_if_stopped()


@contextmanager
def plain() -> Iterator[None]:
    """Around a whole command."""
    global _printed
    _printed = []
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise, and leave the printing to us
    gc.freeze()  # the collector would otherwise walk every imported module again and again
    sys.unraisablehook = _interrupt_again
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # a script's background job is meant to outlive Ctrl-C
            signal.signal(number, _interrupt)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        exit_if_stopped()
        fail(message(error), error)
    if _printed:
        sys.exit(1)
