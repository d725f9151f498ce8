#!/usr/bin/env bash
# Translates a stored model with the `aan` that is on PATH. It fails unless the native kernels give the stored lines.
set -euo pipefail
stored=$(cd "$(dirname "$0")/.." && pwd)/tests/format-1
export AAN_KERNELS=native

for precision in int8 fp32; do
    cut -f 1 "$stored/expected.tsv" | aan translate "$stored/model" --precision $precision |
        diff - <(cut -f 2 "$stored/expected.tsv")
done
echo "passed: $(aan path) translates with the native kernels"
