#!/usr/bin/env bash
# Run the tests on kernels built with Cython's bounds checks, ASan and UBSan. This needs GCC.
# Usage, from the checkout: sanitize.sh PYTHON [PYTEST_OPTION...]
set -euo pipefail

python=$1
shift
# A copy keeps these slow kernels out of the checkout, and is rebuilt only where it changed.
mkdir -p build/sanitized
git ls-files --cached --others --exclude-standard -z | tar --create --null --files-from - |
    tar --extract --directory build/sanitized
cd build/sanitized

export FASTML_SANITIZE=1
CC=gcc "$python" setup.py --quiet build_ext --inplace

# Python is not built with ASan, so its runtime must load first, with the C++ library whose
# exceptions it intercepts. Python frees little at exit, so every leak report would be Python's.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:abort_on_error=1 \
    UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1 \
    "$python" -m pytest --capture sys "$@"
