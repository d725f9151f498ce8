# shellcheck shell=bash
# Printing and running commands, and skipping finished stages.
# shellcheck disable=SC2034  # the variables set here are read by the other files

set -eo pipefail

RECIPES=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if ! command -v aan >/dev/null && [[ -x $RECIPES/../.venv/bin/aan ]]; then
    PATH=$RECIPES/../.venv/bin:$PATH
fi
PYTHON=$(dirname "$(command -v aan || echo .)")/python
[[ -x $PYTHON ]] || PYTHON=python3
STEP=("$PYTHON" -m aan_plugin.workflow.recipes) # the few things that a shell does badly

ALL_STAGES=download,prepare,train,average,generate,score,export,report
MODE=run # or "print", or "describe" while a stage's commands are being compared with its stamp
PART='' # where a stage runs several times in one folder, this tells their stamps apart

say() { printf '%s\n' "$*" >&2; }

die() {
    say "$(basename "$0"): $*"
    exit 2
}

quoted() {
    local word line=''
    for word; do
        [[ $word =~ ^[-A-Za-z0-9_./:=,+@%]+$ ]] || word=\'${word//\'/\'\\\'\'}\'
        line+=" $word"
    done
    printf %s "${line# }"
}

# Prints a command line, and succeeds only if it should also be run.
announce() {
    if [[ $MODE == run ]]; then
        say "+ $1"
        ((NODE_RANK > 0)) || printf '%s\n' "$1" >>"$WORK/commands.log"
    else
        printf '%s\n' "$1"
        return 1
    fi
}

run() {
    announce "$(quoted "$@")" || return 0
    "$@"
}

# run_into FILE COMMAND...: the file takes the command's output, whole or not at all. FILE.err keeps its messages.
run_into() {
    announce "$(quoted "${@:2}") > $(quoted "$1")" || return 0
    "${@:2}" 2>&1 >"$1.aan-draft" | tee "$1.err" >&2
    [[ -s $1.err ]] || rm "$1.err"
    mv "$1.aan-draft" "$1"
}

# Like run_into, for fairseq's commands. Of their many messages it shows the warnings, or the last ones on a failure.
run_quietly_into() {
    announce "$(quoted "${@:2}") > $(quoted "$1")" || return 0
    local status=0
    "${@:2}" >"$1.aan-draft" 2>"$1.err" || status=$?
    if ((status != 0)); then
        tail -n 20 "$1.err" | cut -c 1-500 >&2
        say "$(basename "$0"): $2 failed with status $status; all its messages are in $1.err"
        return "$status"
    fi
    grep -ah '^[-0-9: ]* | WARNING | ' "$1.err" "$1.aan-draft" >&2 || true
    mv "$1.aan-draft" "$1"
}

# write_lines FILE LINE...: whole or not at all.
write_lines() { printf '%s\n' "${@:2}" >"$1.aan-draft" && mv "$1.aan-draft" "$1"; }

wanted() { [[ ,${STAGES:-$ALL_STAGES}, == *,$1,* ]]; }

checksums() {
    local file
    for file; do
        [[ -f $file ]] || die "$file is missing; run the earlier stages first"
        printf 'input %s %s\n' "$(basename "$file")" "$(cksum <"$file")"
    done
}

# A stamp as this release would have written it. Redoing a stage of an earlier one would part a model from its data.
read_stamp() {
    local stamp script
    stamp=$(cat "$1" 2>/dev/null)
    for script in unpack detokenize; do
        stamp=${stamp//"$(quoted "$RECIPES/lib/$script.py")"/-m aan_plugin.workflow.recipes $script}
    done
    printf %s "$stamp"
}

# is_done NAME DIR OUTPUT [INPUT...]: was OUTPUT made by do_NAME's commands from these inputs? Sets STAMP to both.
is_done() {
    STAMP=$(checksums "${@:4}") || exit
    STAMP+=$'\n'$(MODE=describe "do_$1") || exit
    # Earlier releases did the same without these flags.
    STAMP=${STAMP// --no-stand-ins/}
    STAMP=${STAMP// --split none/}
    [[ -e $3 && $(read_stamp "$2/.$1${PART:+.$PART}.done") == "$STAMP" ]]
}

# claim NAME DIR PATH...: stops if one of them holds something, though that stage has never begun in DIR.
claim() {
    local path
    ! compgen -G "$(printf %q "$2")/.$1.*done" >/dev/null || return 0
    for path in "${@:3}"; do
        [[ ! -e $path || -z $(ls -A "$path") ]] ||
            die "the $1 stage would replace $path, and has no record of writing it; move it, or choose another --work"
    done
}

# export_model FOLDER ARGUMENT...: aan export, over no model but the one that it last wrote there.
export_model() {
    local overwrite=()
    [[ $MODE != run ]] || { "${STEP[@]}" keep model "$1" && overwrite=(--overwrite); } || exit
    run aan export "${@:2}" "${overwrite[@]}" -o "$1"
    [[ $MODE != run ]] || "${STEP[@]}" keep sign "$1"
}

# convert_model ARGUMENT...: aan convert, into RUN. The stage has claimed that file, which may record no job.
convert_model() {
    local overwrite=()
    [[ $MODE != run ]] || overwrite=(--overwrite)
    run_into "$RUN/flags.txt" aan convert "$@" "${overwrite[@]}" -o "$RUN/converted.pt"
}

# stage NAME DIR OUTPUT [INPUT...]: calls do_NAME, unless that is done.
stage() {
    wanted "$1" || return 0
    local STAMP file=$2/.$1${PART:+.$PART}.done
    if [[ $MODE == print ]]; then
        "do_$1"
    elif is_done "$@"; then
        say "== $1 in $2: already done"
    else
        [[ $1 == train || $1 == export ]] || claim "${@:1:3}" # those two look at what they find
        [[ ! -e $3 || ! -s $file ]] || say "== $1 in $2: the settings or inputs have changed"
        say "== $1 in $2"
        mkdir -p "$2"
        : >"$file" # begun, and not done
        "do_$1"
        write_lines "$file" "$STAMP"
    fi
}
