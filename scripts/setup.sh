#!/usr/bin/env bash
# Install the project into .venv, or into VENV, with the given extras, unless that is already done.
# PYTHON names the interpreter. CUDA names the GPU extra: cuda12 if a card is found, or set it empty for none.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [[ -z ${CUDA+set} ]] && nvidia-smi -L >/dev/null 2>&1; then CUDA=cuda12; fi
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
