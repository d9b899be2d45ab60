#!/usr/bin/env python
"""Time oracle_sim beside NumPy, SCIP and scikit-learn, and print the table of speeds. Linux only."""

import argparse
import os
import re
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from bench.cores import confined

# Each section runs in a process of its own: its function, and the most cores that both sides are confined to.
SECTIONS = {
    "sampler": ("sampling.sampler", 1),
    "whole_job": ("jobs.whole_job", 1),
    "scip": ("jobs.scip", 1),
    "two_cores": ("jobs.two_cores", 2),
    "waits": ("waits.waits", 2),
    "announced": ("waits.announced", 2),
    "brackets": ("bracketing.rows", 1),
    "estimators": ("estimators.rows", 1),
    "bounds": ("bounds.rows", 1),
    "tails": ("tails.rows", 2),
    "scaling": ("scaling.scaling", 1),
    "gpu": ("card.rows", 1024),
}


def measure(name: str) -> None:
    # It is imported only now, so that JAX and BLAS size their thread pools to the cores left.
    for row in resolve_name(f"bench.{name}")():
        verdict = "" if row.met is None else "met" if row.met else "**missed**"
        print(f"| {row.work} | {row.target} | {row.measured} | {verdict} | {row.details} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="the sections to run"
    )
    sections, cores = parser.parse_args().only, sorted(os.sched_getaffinity(0))
    processor = (
        re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "unnamed processor"
    )
    print(f"{processor}, {len(cores)} cores; JAX {version('jax')}, NumPy {version('numpy')}\n")
    print("| Work | Target | Measured | | Details |\n|---|---|---|---|---|", flush=True)
    for name, count in map(SECTIONS.get, sections):
        with confined(cores[-count:]) as process:
            process.submit(measure, name).result()


if __name__ == "__main__":
    main()
