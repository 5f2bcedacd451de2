#!/usr/bin/env bash
# Build the sdist and the wheel; then use that wheel as a user would.
# Usage, from the checkout: check_wheel.sh PYTHON KERNELS, where PYTHON has the build tools and
# KERNELS is the folder of compiled modules that `make build` keeps.
set -euo pipefail

python=$1
kernels=$2
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

# A leftover file list would fill in for whatever MANIFEST.in forgets.
rm -rf dist fastml.egg-info
# Starting from the kernels that are already compiled saves minutes.
cp -Rp "$kernels" "$outside/lib"
printf '[build]\nbuild_lib = %s\n' "$outside/lib" > "$outside/build.cfg"
DIST_EXTRA_CONFIG=$outside/build.cfg "$python" -m build --sdist --wheel --no-isolation \
    > "$outside/build.log" 2>&1 || { cat "$outside/build.log"; exit 1; }

tar -xzf dist/*.tar.gz -C "$outside"
diff -r src_ext "$outside"/fastml-*/src_ext

"$python" -m venv "$outside/venv"
"$outside/venv/bin/python" -m pip install --quiet dist/*.whl

cd "$outside"
builds=$(venv/bin/python -I -c 'from fastml._kernels import SUPPORTED; print(*SUPPORTED)')
for isa in $builds; do
    FASTML_ISA=$isa venv/bin/python -I -W error "$checkout/.ci/use_wheel.py" "$checkout/fastml"
done
