"""A process that runs jobs for `launcher=local`, from both ends of its connection."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import cloudpickle
from hydra.core.singleton import Singleton
from hydra.core.utils import run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from oracle_sim.cli import exits

_PATIENCE = 60  # seconds for stopped workers to save


class Share(NamedTuple):
    cores: list[int]
    card: str | None


class Job(NamedTuple):
    number: int
    overrides: list[str]
    log: Path


class Sweep(NamedTuple):
    context: HydraContext
    task: TaskFunction
    config: DictConfig
    singletons: object  # Hydra's global state

    def config_of(self, job: Job) -> DictConfig:
        config = self.context.config_loader.load_sweep_config(self.config, job.overrides)
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = job.number
        return config


class Worker:
    """The launcher's end."""

    def __init__(self, share: Share) -> None:
        self.share, (self.connection, theirs) = share, Pipe()
        card = {} if share.card is None else {"CUDA_VISIBLE_DEVICES": share.card}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                env=os.environ | card,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the launcher, which then stops its workers
            )
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(self.process.pid, share.cores)  # the threads that it starts inherit this

    def begin(self, sweep: Sweep, job: Job) -> None:
        with suppress(ConnectionError):  # `outcome` tells of a worker that has died
            self.connection.send_bytes(cloudpickle.dumps((sweep, job)))

    def outcome(self, job: Job) -> str | None:
        """Waits for the job. Returns its message if it failed."""
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
        cause = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
        return (
            f"Error: the process of job {job.number} {cause}. See {job.log}, and rerun the same command to "
            "continue. If memory ran out, lower hydra.launcher.max_jobs."
        )


def stop(workers: list[Worker]) -> None:
    """Each saves what it has. It is killed if that takes too long, or on a second Ctrl-C."""
    try:
        for worker in workers:
            worker.process.terminate()
        deadline = time.monotonic() + _PATIENCE
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(deadline - time.monotonic())
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.wait()
            worker.connection.close()


def _listen(connection: Connection, orders: SimpleQueue[bytes]) -> None:
    """The connection closes however the launcher ends, even by SIGKILL."""
    with suppress(EOFError, ConnectionError):
        while True:
            orders.put(connection.recv_bytes())
    os.kill(os.getpid(), signal.SIGTERM)


def _carry_out(sweep: Sweep, job: Job) -> str | None:
    try:
        with job.log.open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        Singleton.set_state(sweep.singletons)
        setup_globals()
        config = sweep.config_of(job)
        ended = run_job(sweep.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", sweep.context)
        _ = ended.return_value  # raises the job's error
    except Exception as error:
        return exits.message(error)
    return None


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, orders), daemon=True).start()
    while True:
        sweep, job = cloudpickle.loads(orders.get())
        with exits.stoppable(signal.SIGTERM):
            outcome = _carry_out(sweep, job)
        connection.send(outcome)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
