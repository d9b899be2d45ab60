#!/usr/bin/env python
"""Compile the programs for an H100, with no card, and count their kernels and bytes.

It needs the gpu-check extra. These are counts from XLA's optimized program.
They are not timings, and do not show that it runs.
"""

import argparse
import json
import logging
import sys
from pathlib import Path

import jax
from gpu import traffic
from gpu.programs import PROGRAMS, Program


def compiled(program: Program, tuning: str) -> str:
    function, arguments, execution = program.traced(tuning)
    with execution.engine.scope():
        return traffic.compile_for_h100(function, *arguments)


def search_step(block: traffic.Block) -> int:
    """The kernels in one pass of the longest loop whose end depends on the data."""
    own = block.least("kernels") if block.label == "loop on data" else 0
    return max([own, *map(search_step, block.inner)])


def misses(name: str, program: Program, out: Path, limits: bool) -> list[str]:
    text = compiled(program, "gpu")
    (out / f"{name}.hlo").write_text(text, encoding="utf-8")
    print(f"{name}, {program.replicates:,} replicates a pass\n{traffic.report(text, program.replicates)}")
    whole = traffic.account(text)
    counts = {
        "kernels": whole.least("kernels"),
        "bytes": whole.least("bytes") // program.replicates,
        "step": search_step(whole),
    }
    most = {key: getattr(program, key) for key in counts if getattr(program, key)}
    if not most and limits and program.compared:
        other = traffic.account(compiled(program, "cpu")).least("kernels")
        print(f"Its CPU form has {other:,} kernels.")
        most = {"kernels": other // 3}
    print(flush=True)
    return [f"{name}: {key} is {counts[key]:,}, past {x:,}" for key, x in most.items() if counts[key] > x]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for NAME.hlo and rows.json")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument(
        "--gpu-form-only", action="store_true", help="skip the comparisons with the CPU's form"
    )
    arguments = parser.parse_args()
    # JAX would report that there is no card, and could not read back a program for an absent one.
    logging.getLogger("jax._src.xla_bridge").setLevel(logging.CRITICAL)
    jax.config.update("jax_enable_compilation_cache", False)
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = {name: PROGRAMS[name].replicates for name in arguments.only}
    (arguments.out / "rows.json").write_text(json.dumps(rows, indent=1), encoding="utf-8")
    missed = [
        x for name in rows for x in misses(name, PROGRAMS[name], arguments.out, not arguments.gpu_form_only)
    ]
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
