#!/usr/bin/env bash
# Tries the last commit as a bare --user-dir, with nothing installed or compiled, on conda-forge's fairseq.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
environment=$root/.venv-conda
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

[[ -x $environment/bin/fairseq-train ]] ||
    micromamba create --yes --quiet --prefix "$environment" -c conda-forge python=3.10 fairseq=0.12.3 'pytorch=*=cpu*'
git clone --quiet "$root" "$scratch/clone"
cd "$scratch"
PATH=$environment/bin:$PATH "$root/tools/smoke_train.sh" "$scratch/clone/aan_plugin"
