#!/usr/bin/env bash
# test_install.sh [checkout] [wheel] [git]: installs the last commit in each way, and tries it out.
# By default it tries all three, and the translating-only install.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if ((!$#)); then
    "$root/tools/test_translating_install.sh"
    set -- checkout wheel git
fi

"${PYTHON:-python3}" -m venv "$scratch/venv"
"$root/tools/install_torch.sh" "$scratch/venv/bin/python"
PATH=$scratch/venv/bin:$PATH
for way; do
    git clone --quiet "$root" "$scratch/clone"
    case $way in
        checkout) pip install --quiet "$scratch/clone" ;;
        wheel) pip wheel --quiet --no-deps -w "$scratch" "$scratch/clone" && pip install --quiet "$scratch"/*.whl ;;
        git) pip install --quiet "git+file://$scratch/clone" ;;
    esac
    rm -rf "$scratch/clone"
    mkdir "$scratch/$way"
    (cd "$scratch/$way" && "$root/tools/smoke_train.sh" "$(aan path)")
    pip uninstall --quiet --yes aan-plugin
done
