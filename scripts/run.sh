#!/usr/bin/env bash
# Set up .venv if need be, and run the main job with the given overrides.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh" cluster
exec "$root/.venv/bin/oracle-sim" "$@"
