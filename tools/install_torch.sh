#!/usr/bin/env bash
# install_torch.sh PYTHON: installs torch, as a CPU build where there is no GPU and one can be had. TORCH overrides it.
set -euo pipefail
install=("$1" -m pip install --quiet --disable-pip-version-check)

if [[ -n ${TORCH:-} ]]; then
    "${install[@]}" "$TORCH"
elif [[ $(uname) != Linux ]] || nvidia-smi -L >/dev/null 2>&1; then
    "${install[@]}" 'torch>=2.10'
else
    # A CPU build is a tenth of the size. Look among pip's own sources first, then in PyTorch's index.
    "${install[@]}" 'torch==2.13.0+cpu' 2>/dev/null ||
        "${install[@]}" --retries 1 --index-url https://download.pytorch.org/whl/cpu 'torch>=2.10' ||
        "${install[@]}" 'torch>=2.10'
fi
