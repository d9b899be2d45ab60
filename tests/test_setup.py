"""`scripts/setup.sh` picks the CUDA extra that the machine can run."""

import os
import subprocess

import pytest
from support import ROOT

SMI = """case $1 in
    -L) [ -n "$DRIVER" ] ;;
    *driver_version) printf '%s\\n' $DRIVER ;;
    *compute_cap) printf '%s\\n' $CAPABILITY ;;
esac"""


@pytest.mark.parametrize(
    ("environment", "target"),
    [
        ({"DRIVER": "579.99", "CAPABILITY": "9.0"}, ".[cluster,cuda12]"),
        ({"DRIVER": "580.65.06 580.65.06", "CAPABILITY": "7.5 12.0"}, ".[cluster,cuda13]"),
        ({"DRIVER": "1000.1", "CAPABILITY": "10.0"}, ".[cluster,cuda13]"),
        ({"DRIVER": "580.65.06 580.65.06", "CAPABILITY": "9.0 7.0"}, ".[cluster,cuda12]"),
        ({"DRIVER": "unknown"}, ".[cluster,cuda12]"),
        ({"DRIVER": ""}, ".[cluster]"),
        ({"DRIVER": "580.65.06", "CUDA": "cuda12"}, ".[cluster,cuda12]"),
        ({"DRIVER": "580.65.06", "CUDA": ""}, ".[cluster]"),
    ],
)
def test_the_cuda_extra_follows_the_driver(tmp_path, monkeypatch, environment, target):
    (tmp_path / "bin").mkdir()
    for name, text in {"nvidia-smi": SMI, "pip": "", "python": 'echo "$@"'}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.delenv("CUDA", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    environment = os.environ | environment | {"VENV": str(tmp_path)}
    ended = subprocess.run(
        [ROOT / "scripts/setup.sh", "cluster"], env=environment, capture_output=True, text=True, check=True
    )
    assert ended.stderr.split()[-2:] == ["--editable", target]
