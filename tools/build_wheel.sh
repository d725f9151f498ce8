#!/usr/bin/env bash
# build_wheel.sh FOLDER: builds a manylinux wheel into FOLDER, with the oldest tag that this machine's glibc allows.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
output=${1:?usage: build_wheel.sh FOLDER}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
PATH=$scratch/venv/bin:$PATH
pip install --quiet --disable-pip-version-check build 'auditwheel>=6.4' patchelf

# With a private copy of the C++ library, the wheel does not need one as new as the compiler's. Its unused parts are
# dropped, since they call for a newer glibc.
export LDFLAGS="${LDFLAGS:-} -static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections"
python -m build --outdir "$scratch/built" "$root"
# An install may do without the core when it fails to compile, but a wheel for others may not.
if ! python -m zipfile --list "$scratch"/built/*.whl | grep 'native/_core.*\.so'; then
    echo "failed: the C++ core did not compile" >&2
    exit 1
fi
auditwheel repair --strip --wheel-dir "$output" "$scratch"/built/*.whl
