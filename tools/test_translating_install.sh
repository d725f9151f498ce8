#!/usr/bin/env bash
# Makes a translating-only install of the last commit from a git URL, checks what it holds, and translates and serves.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$scratch"' EXIT
most_megabytes=200
model=$root/tests/format-1/model
expected=$root/tests/format-1/expected.tsv

fail() {
    echo "failed: $1" >&2
    exit 1
}

"${PYTHON:-python3}" -m venv "$scratch/venv"
PATH=$scratch/venv/bin:$PATH
unset PYTHONPATH
git clone --quiet "$root" "$scratch/clone"
cd "$scratch"
AAN_TRANSLATE_ONLY=1 pip install --quiet --no-cache-dir "aan-plugin[serve] @ git+file://localhost$scratch/clone"
rm -rf "$scratch/clone"

megabytes=$(python -c '
from pathlib import Path
print(sum(file.lstat().st_size for file in Path("venv").rglob("*") if file.is_file()) // 10**6)')
((megabytes < most_megabytes)) || fail "the environment has $megabytes MB"
unwanted=$(find venv -name torch -o -name '_aan_fairseq' -o -name 'aan_fairseq.pth' -o -name 'fairseq-*')
[[ -z $unwanted ]] || fail "the environment holds $unwanted"

"$root/tools/smoke_translate.sh"

status=0
aan export checkpoint.pt --data data -o model 2>error.txt || status=$?
[[ $status == 2 ]] || fail "aan export ended with $status"
grep -q 'pip install' error.txt || fail "aan export named no cure: $(cat error.txt)"

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
aan serve "$model" --port "$port" &
server=$!
answer=$(curl --silent --show-error --fail --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused \
    --data-urlencode "q=$(head -1 "$expected" | cut -f 1)" --data 'source=en&target=de' "http://127.0.0.1:$port/translate")
[[ $(python -c 'import json, sys; print(json.loads(sys.argv[1])["translatedText"])' "$answer") == \
    "$(head -1 "$expected" | cut -f 2)" ]] || fail "the server answered $answer"
echo "passed: a translating-only install of $megabytes MB"
