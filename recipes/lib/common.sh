# shellcheck shell=bash
# What every recipe shares: its options, printing and running commands, and skipping finished stages.
# shellcheck disable=SC2034  # the variables set here are read by the other files

set -eo pipefail

RECIPES=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if ! command -v aan >/dev/null && [[ -x $RECIPES/../.venv/bin/aan ]]; then
    PATH=$RECIPES/../.venv/bin:$PATH
fi
PYTHON=$(dirname "$(command -v aan || echo .)")/python
[[ -x $PYTHON ]] || PYTHON=python3

ALL_STAGES=download,prepare,train,average,generate,score,export,report
MODE=run # or "print", or "describe" while a stage's commands are being compared with its stamp
STAGES='' WORK='' GPUS='' CPU_PROCESSES=1 NODES=1 NODE_RANK=0 MASTER='' PRECISION=auto COMPILE=yes
SYSTEMS=aan DOWNLOADS=work/downloads MIRROR='' ARCHIVES=$RECIPES/corpora/archives.txt VOCAB_SIZE='' SEED=1
EXTRA=()

say() { printf '%s\n' "$*" >&2; }

die() {
    say "$(basename "$0"): $*"
    exit 2
}

usage() {
    sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
    cat <<HELP

Running:
  --work DIR            where everything is written (default: under ./work)
  --dry-run             print the commands and run nothing
  --stages LIST         run only these, of: $ALL_STAGES
Training:
  --updates N           updates in all (default: $UPDATES)
  --tokens N            tokens per update, on any hardware (default: $TOKENS)
  --batches N           batches that make an update; the number of processes must divide it (default: $BATCHES)
  --save-every N        updates between checkpoints (default: $SAVE_EVERY)
  --seed N              default: 1
  -- FLAGS...           anything else for fairseq-train
Hardware:
  --gpus N              GPUs on each node; 0 for the CPU (default: all that are visible)
  --cpu-processes N     training processes where there is no GPU (default: 1)
  --nodes N --node-rank R --master HOST:PORT
                        train across nodes that share --work; prepare the data first
  --precision P         bf16, fp16 or fp32 (default: the fastest that the hardware has)
  --no-compile          do not compile the layers on a GPU
HELP
    [[ $ALL_STAGES != *download* ]] || cat <<HELP
Systems and data:
  --systems LIST        of transformer, aan, aan-no-ffn, aan-no-gate, decay, ssru; or all, the first four (default: aan)
  --size S              base, big or tiny (default: $SIZE)
  --vocab-size N        subword pieces or merges
  --downloads DIR       where downloads are kept (default: $DOWNLOADS)
  --mirror DIR|URL      take the files from here, laid out as the FILE column of corpora/archives.txt
  --archives FILE       a table to use in place of corpora/archives.txt
HELP
}

# parse_options "$@". A recipe lists its own options in OPTIONS; --some-name VALUE sets SOME_NAME.
parse_options() {
    local names=" work stages updates tokens batches save-every seed gpus cpu-processes nodes node-rank master precision "
    [[ $ALL_STAGES != *download* ]] || names+="systems size vocab-size downloads mirror archives "
    names+="$OPTIONS "
    while (($#)); do
        case $1 in
            -h | --help) usage && exit ;;
            --dry-run) MODE=print ;;
            --no-compile) COMPILE=no ;;
            --) EXTRA=("${@:2}") && break ;;
            --*=*) set -- "$1" "${1%%=*}" "${1#*=}" "${@:2}" ;;
            *)
                [[ $1 == --* && $names == *" ${1#--} "* ]] || die "unknown option $1; see --help"
                [[ -n $2 ]] || die "$1 needs a value"
                printf -v "$(tr 'a-z-' 'A-Z_' <<<"${1#--}")" %s "$2"
                shift
                ;;
        esac
        shift
    done
    local name
    for name in UPDATES TOKENS BATCHES SAVE_EVERY CPU_PROCESSES NODES; do
        [[ ${!name} =~ ^[1-9][0-9]*$ ]] || die "--$(tr 'A-Z_' 'a-z-' <<<"$name") must be a whole number, at least 1"
    done
    [[ $GPUS$NODE_RANK$SEED =~ ^[0-9]+$ ]] || die "--gpus, --node-rank and --seed take whole numbers"
    for name in ${STAGES//,/ }; do
        [[ ,$ALL_STAGES, == *,$name,* ]] || die "--stages: there is no stage $name; choose from $ALL_STAGES"
    done
    [[ $WORK != *:* ]] || die "--work cannot contain a colon, which fairseq reads as a list of folders"
    ((NODE_RANK == 0)) || STAGES=train
    if command -v aan >/dev/null; then
        USER_DIR=$(aan path)
    else
        [[ $MODE == print ]] || die "the aan command is not on PATH; install the project first (see the README)"
        USER_DIR=$RECIPES/../aan_plugin
    fi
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
        printf '%s\n' "$1" >>"$WORK/commands.log"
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
    "${@:2}" 2>&1 >"$1.partial" | tee "$1.err" >&2
    [[ -s $1.err ]] || rm "$1.err"
    mv "$1.partial" "$1"
}

wanted() { [[ ,${STAGES:-$ALL_STAGES}, == *,$1,* ]]; }

checksums() {
    local file
    for file; do
        [[ -f $file ]] || die "$file is missing; run the earlier stages first"
        printf 'input %s %s\n' "$(basename "$file")" "$(cksum <"$file")"
    done
}

# stage NAME DIR OUTPUT [INPUT...]: calls do_NAME, unless OUTPUT was made by the same commands from the same inputs.
stage() {
    wanted "$1" || return 0
    if [[ $MODE == print ]]; then
        "do_$1"
        return
    fi
    local stamp=$2/.$1.done settings
    settings=$(checksums "${@:4}")$'\n'$(MODE=describe "do_$1")
    # Earlier releases did the same without these flags. Redoing their stages would part a trained model from its data.
    settings=${settings// --no-stand-ins/}
    settings=${settings// --split none/}
    if [[ -e $3 && -f $stamp ]]; then
        if [[ $(<"$stamp") == "$settings" ]]; then
            say "== $1 in $2: already done"
            return
        fi
        say "== $1 in $2: the settings or inputs have changed"
    fi
    say "== $1 in $2"
    mkdir -p "$2"
    rm -f "$stamp"
    "do_$1"
    printf '%s\n' "$settings" >"$stamp"
}
