#!/usr/bin/env bash
# Set up .venv from uv.lock, then:
#   ./run_all.sh [ARGS]   run `lenslib run ARGS`
#   ./run_all.sh --test   run the checks; further arguments go to pytest
#   ./run_all.sh --lab    open the notebooks in JupyterLab
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
uv_version=0.14.0

if [[ $("$root/.uv/bin/uv" --version 2>/dev/null) != "uv $uv_version"* ]]; then
    echo "Installing uv, which builds the environment from the lock file" >&2
    "${PYTHON:-python3}" -m venv --clear "$root/.uv"
    "$root/.uv/bin/python" -m pip install --quiet --disable-pip-version-check "uv==$uv_version"
fi
env -u VIRTUAL_ENV UV_PROJECT_ENVIRONMENT="$root/.venv" \
    "$root/.uv/bin/uv" sync --project "$root" --frozen --inexact --all-extras --compile-bytecode ${PYTHON:+--python "$PYTHON"}
export PATH="$root/.venv/bin:$PATH"

case "${1:-}" in
--test)
    cd "$root"
    ruff check .
    ruff format --check --exclude '*.ipynb' .
    mypy
    exec pytest --numprocesses 2 --dist loadgroup "${@:2}"
    ;;
--lab) exec jupyter lab --notebook-dir "$root" "${@:2}" ;;
*) exec lenslib run "$@" ;;
esac
