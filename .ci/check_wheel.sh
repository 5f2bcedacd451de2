#!/usr/bin/env bash
# Build the sdist and, from it, the wheel; then use that wheel as a user would.
# Usage, from the checkout: check_wheel.sh PYTHON, where PYTHON has the `build` package.
set -euo pipefail

python=$1
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

# A leftover file list would fill in for whatever MANIFEST.in forgets.
rm -rf dist fastml.egg-info
"$python" -m build > "$outside/build.log" 2>&1 || { cat "$outside/build.log"; exit 1; }

"$python" -m venv "$outside/venv"
"$outside/venv/bin/python" -m pip install --quiet dist/*.whl

cd "$outside"
builds=$(venv/bin/python -I -c 'from fastml._kernels import SUPPORTED; print(*SUPPORTED)')
for isa in $builds; do
    FASTML_ISA=$isa venv/bin/python -I -W error "$checkout/.ci/use_wheel.py" "$checkout/fastml"
done
