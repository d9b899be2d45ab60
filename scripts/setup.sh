#!/usr/bin/env bash
# Install the project into .venv, or into VENV, with the given extras, unless that is already done.
# PYTHON names the interpreter. CUDA names the GPU extra, or is empty for none. Unless it is set, a machine
# with a card gets cuda13 if its driver and its cards can run that, and otherwise cuda12.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ -z ${CUDA+set} ]] && nvidia-smi -L >/dev/null 2>&1; then
    ask() { nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null || true; }
    CUDA=cuda12
    # CUDA 13 needs driver 580 and compute capability 7.5, which a V100 lacks under any driver.
    if [[ $(ask driver_version) =~ ^[0-9]+ ]] && ((BASH_REMATCH >= 580)); then
        grep -qE '^([0-6]\.|7\.[0-4])' <<<"$(ask compute_cap)" || CUDA=cuda13
    fi
fi
extras=$(echo "$@" ${CUDA:-} | tr ' ' ,)
venv=${VENV:-.venv}
stamp="$venv/installed-$(echo "$PWD $extras" | cat - pyproject.toml | cksum | cut -d' ' -f1)"
[[ -e $stamp ]] && exit

if [[ ! -x $venv/bin/pip ]]; then
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11} ""; do
        "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && break
    done
    if [[ -z $python ]]; then
        echo "Error: no Python 3.11, 3.12 or 3.13 was found. Install one, or name it in PYTHON." >&2
        exit 1
    fi
    "$python" -m venv "$venv"
fi
echo "Installing oracle_sim${extras:+[$extras]} into $venv" >&2
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".${extras:+[$extras]}" >&2
touch "$stamp"
