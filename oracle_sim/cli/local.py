"""`launcher=local`: shares out this machine's cores and cards, and runs a sweep's jobs on the shares."""

from collections import defaultdict, deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from pathlib import Path

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, filter_overrides
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from oracle_sim import checks
from oracle_sim.backend import devices
from oracle_sim.cli import exits
from oracle_sim.cli.worker import Job, Share, Sweep, Worker, stop


def shares(device: str, most: int) -> list[Share]:
    """No two have a core or a card in common."""
    cores, cards = devices.cores(), [] if device == "cpu" else devices.cards()
    # Where a GPU is demanded and none is listed, one job at a time may still find one.
    room = len(cards) or (len(cores) if device in ("cpu", "auto") else 1)
    count = min(most, room, len(cores))
    return [
        Share(cores[i * len(cores) // count : (i + 1) * len(cores) // count], cards[i] if cards else None)
        for i in range(count)
    ]


def _run(sweep: Sweep, jobs: list[Job], among: list[Share]) -> None:
    """A worker serves one job after another, so that they share its imports and compilations."""
    waiting, workers = deque(jobs), []
    busy: dict[object, tuple[Worker, Job]] = {}  # by the worker's connection
    try:
        for share in among:
            workers.append(Worker(share))
        idle = deque(workers)
        while waiting or busy:
            while waiting and idle:
                worker, job = idle.popleft(), waiting.popleft()
                if worker.process.poll() is not None:
                    workers.append(worker := Worker(worker.share))
                worker.begin(sweep, job)
                busy[worker.connection] = worker, job
            for ready in wait([worker.connection for worker, _ in busy.values()]):
                worker, job = busy.pop(ready)
                idle.append(worker)
                message = worker.outcome(job)
                ending = "failed" if message else "done"
                print(f"Job {job.number} {ending}: {' '.join(filter_overrides(job.overrides))}", flush=True)
                if message:
                    exits.fail(message)
    finally:
        stop(workers)


class LocalLauncher(Launcher):
    def __init__(self, max_jobs: int | None, logs: str) -> None:
        self.max_jobs, self.logs = max_jobs, Path(logs)

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.sweep = Sweep(hydra_context, task_function, config, Singleton.get_state())

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        most = len(job_overrides)
        if self.max_jobs is not None:
            most = checks.whole("hydra.launcher.max_jobs", self.max_jobs, 1, 10**6)
        by_device: dict[str, list[Job]] = defaultdict(list)
        for number, overrides in enumerate(map(list, job_overrides), initial_job_idx):
            job = Job(number, overrides, self.logs.absolute() / f"{number}.log")
            by_device[str(self.sweep.config_of(job).device)].append(job)
        self.logs.mkdir(parents=True, exist_ok=True)
        for device, jobs in by_device.items():
            among = shares(device, min(most, len(jobs)))
            count = f"{len(jobs):,} job{'s' * (len(jobs) > 1)}"
            print(f"Running {count}, {len(among)} at a time. Logs are in {self.logs}", flush=True)
            _run(self.sweep, jobs, among)
        # As in a sweep without a launcher, a job that failed has printed its message and set the exit status.
        return [JobReturn(overrides, status=JobStatus.COMPLETED) for overrides in job_overrides]
