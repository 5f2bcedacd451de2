#!/usr/bin/env bash
# Build the sdist and a manylinux wheel in dist/; then use that wheel as a user would.
# Usage, from the checkout: check_wheel.sh BIN KERNELS [PYTEST_OPTION...], where BIN holds the build
# tools and KERNELS the compiled modules that `make build` keeps. With options, the tests run too.
set -euo pipefail

export PATH=$1:$PATH
kernels=$2
shift 2
checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

quietly() {
    "$@" > "$outside/log" 2>&1 || { cat "$outside/log"; exit 1; }
}

# A leftover file list would fill in for whatever MANIFEST.in forgets.
rm -rf fastml.egg-info
# Starting from the kernels that are already compiled saves minutes.
cp -Rp "$kernels" "$outside/lib"
printf '[build]\nbuild_lib = %s\n' "$outside/lib" > "$outside/build.cfg"
DIST_EXTRA_CONFIG=$outside/build.cfg \
    quietly python -m build --sdist --wheel --no-isolation --outdir "$outside/plain"
quietly auditwheel repair --wheel-dir "$outside/repaired" "$outside"/plain/*.whl
mkdir -p dist
cp -v "$outside"/plain/*.tar.gz "$outside"/repaired/*manylinux*.whl dist

cd "$outside"
tar -xzf plain/*.tar.gz
diff -r "$checkout/src_ext" fastml-*/src_ext

python -m venv --without-pip venv
python -m pip --python venv install --quiet repaired/*.whl
builds=$(venv/bin/python -I -c 'from fastml._kernels import SUPPORTED; print(*SUPPORTED)')
for isa in $builds; do
    FASTML_ISA=$isa venv/bin/python -I -W error "$checkout/.ci/use_wheel.py" "$checkout/fastml"
done

if (($#)); then
    # The sdist's tests, with its package taken away so that they can only import the wheel's.
    cd fastml-*/
    rm -r fastml fastml.egg-info
    python -m pip --python ../venv install --quiet --group test ${BESIDE:-}
    ../venv/bin/python -m pytest -o testpaths=tests "$@"
fi
