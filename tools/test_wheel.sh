#!/usr/bin/env bash
# test_wheel.sh [WHEEL]: installs a wheel in a new environment with no compiler on PATH, and translates with it.
# A full wheel also trains. By default it builds the wheel, as `make wheel` does.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if ((!$#)); then
    "$root/tools/build_wheel.sh" "$scratch"
    set -- "$scratch"/*.whl
fi
wheel=$(realpath "$1")

"${PYTHON:-python3}" -m venv "$scratch/venv"
mkdir "$scratch/bin" "$scratch/work"
for program in bash cmp cut diff dirname grep rm sort tee uname wc; do
    ln -s "$(command -v $program)" "$scratch/bin"
done
PATH=$scratch/venv/bin:$scratch/bin
unset CC CXX PYTHONPATH
cd "$scratch/work"

if [[ $wheel == *+translate.only-* ]]; then
    pip install --quiet "$wheel"
else
    "$root/tools/install_torch.sh" python
    pip install --quiet "$wheel"
    "$root/tools/smoke_train.sh" "$(aan path)"
fi
"$root/tools/smoke_translate.sh"
