# shellcheck shell=bash
# The options that every recipe takes. --some-name VALUE sets SOME_NAME, and what follows `--` goes to EXTRA.
# A recipe names its own options in OPTIONS. Those that it also names in REPEATABLE add to an array.
# shellcheck disable=SC2034  # the variables set here are read by the other files

STAGES='' WORK='' GPUS='' CPU_PROCESSES=1 NODES=1 NODE_RANK=0 MASTER='' PRECISION=auto COMPILE=no
NAME='' SEED=1 PATIENCE='' SYSTEMS=aan FINETUNE_FROM='' LIKE='' OPTIONS='' REPEATABLE=''
DOWNLOADS=work/downloads MIRROR='' ARCHIVES=$RECIPES/corpora/archives.txt VOCAB_SIZE='' MAX_LENGTH='' MAX_RATIO=''
EXTRA=() GIVEN=''

# Given twice, a list grows, and a setting takes its last value. Any other option is refused.
LISTS="stages systems seed"
SETTINGS="work updates tokens batches save-every patience gpus cpu-processes nodes node-rank master precision"
DATA_SETTINGS="size vocab-size downloads"
CLEANING="max-length max-ratio"

usage() {
    sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
    cat <<HELP

Running:
  --work DIR            where everything is written (default: under ./work)
  --dry-run             print the commands and run nothing
  --stages LIST         run only these, of: $ALL_STAGES
Cleaning the training pairs, as in aan prepare:
  --max-length N        drop pairs with more pieces (default: 250; 256 for WMT)
  --max-ratio R         drop pairs whose lengths differ more; inf keeps all (default: 3; inf in the paper's setting)
Training:
  --updates N           updates in all (default: $UPDATES)
  --tokens N            tokens per update, on any hardware (default: $TOKENS)
  --batches N           batches that make an update; the number of processes must divide it (default: $BATCHES)
  --save-every N        updates between checkpoints, each with a validation (default: $SAVE_EVERY)
  --patience N          stop after N validations without a gain, and ship the best checkpoint
  --seed LIST           a run for each, such as 1,2,3 (default: 1)
  --name NAME           keep this run apart from those with other settings; they share one report
  -- FLAGS...           anything else for fairseq-train
Hardware:
  --gpus N              GPUs on each node; 0 for the CPU (default: all that torch can use)
  --cpu-processes N     training processes where there is no GPU (default: 1)
  --nodes N --node-rank R --master HOST:PORT
                        train across nodes that share --work; prepare the data first
  --precision P         bf16, fp16 or fp32 (default: the fastest that the hardware has)
  --compile             compile the layers for training (default: --no-compile)
HELP
    trains_from_text || return 0
    cat <<HELP
Systems and data:
  --systems LIST        of transformer, aan, aan-no-ffn, aan-no-gate, decay, ssru, projected; all is the first four.
                        The default, aan, is the paper's layer; for a model to use, choose ssru
  --size S              base, big or tiny (default: $SIZE)
  --finetune-from FILE  start from this checkpoint, with its architecture, subwords and dictionaries
  --like DIR            that checkpoint's data folder, if it has moved
  --vocab-size N        subword pieces or merges
  --downloads DIR       where downloads are kept (default: $DOWNLOADS)
  --mirror DIR|URL      take the files from here, laid out as the FILE column of corpora/archives.txt
  --archives FILE       a table to use in place of corpora/archives.txt
HELP
}

trains_from_text() { [[ $ALL_STAGES == *download* ]]; }

# among WORD "WORD WORD ..."
among() { [[ " $2 " == *" $1 "* ]]; }

given() { among "$1" "$GIVEN"; }

# The items of a list with commas, each once.
distinct() { tr , '\n' <<<"$1" | awk 'NF && !seen[$0]++'; }

# The value that fairseq-train will take for a flag after `--`, if there is one.
extra_value() {
    local word before='' value=''
    for word in "${EXTRA[@]}"; do
        [[ $before != "$1" ]] || value=$word
        [[ $word != "$1"=* ]] || value=${word#*=}
        before=$word
    done
    printf %s "$value"
}

# set_option NAME VALUE
set_option() {
    local variable value=$2
    variable=$(tr 'a-z-' 'A-Z_' <<<"$1")
    if among "$1" "$REPEATABLE"; then
        eval "$variable+=(\"\$value\")"
    else
        if given "$1" && [[ ${!variable} != "$value" ]]; then
            if among "$1" "$LISTS"; then
                value=${!variable},$value
            elif among "$1" "$SETTINGS $DATA_SETTINGS $CLEANING"; then
                say "--$1 is given twice: $value replaces ${!variable}"
            else
                die "--$1 takes one value, but is given both ${!variable} and $value"
            fi
        fi
        printf -v "$variable" %s "$value"
    fi
    GIVEN+=" $1"
}

# parse_options "$@"
parse_options() {
    local names="stages seed name $SETTINGS $CLEANING $OPTIONS"
    ! trains_from_text || names+=" systems finetune-from like mirror archives $DATA_SETTINGS"
    while (($#)); do
        case $1 in
            -h | --help) usage && exit ;;
            --dry-run) MODE=print ;;
            --compile) COMPILE=yes ;;
            --no-compile) COMPILE=no ;;
            --) EXTRA=("${@:2}") && break ;;
            --*=*) set -- "$1" "${1%%=*}" "${1#*=}" "${@:2}" ;;
            *)
                { [[ $1 =~ ^--[a-z-]+$ ]] && among "${1#--}" "$names"; } || die "unknown option $1; see --help"
                [[ -n $2 && $2 != --* ]] || die "$1 needs a value"
                set_option "${1#--}" "$2"
                shift
                ;;
        esac
        shift
    done
    check_options
    [[ -z $PATIENCE ]] || EXTRA=(--patience "$PATIENCE" "${EXTRA[@]}")
    PATIENCE=$(extra_value --patience)
    [[ $PATIENCE =~ ^[1-9][0-9]*$ ]] || PATIENCE='' # to fairseq, 0 and less mean none
    SEEDS=$(distinct "$SEED") SEED=${SEED%%,*}
    if ((NODE_RANK > 0)); then # node 0 does all the rest
        if wanted train; then STAGES=train; else STAGES=none; fi
    fi
    if command -v aan >/dev/null; then
        USER_DIR=$(aan path)
    else
        [[ $MODE == print ]] || die "the aan command is not on PATH; install the project first (see the README)"
        USER_DIR=$RECIPES/../aan_plugin
    fi
}

check_options() {
    local name
    for name in UPDATES TOKENS BATCHES SAVE_EVERY CPU_PROCESSES NODES ${PATIENCE:+PATIENCE} ${MAX_LENGTH:+MAX_LENGTH}; do
        [[ ${!name} =~ ^[1-9][0-9]*$ ]] || die "--$(tr 'A-Z_' 'a-z-' <<<"$name") must be a whole number, at least 1"
    done
    [[ $MAX_RATIO =~ ^(inf|[1-9][0-9]*(\.[0-9]+)?)?$ ]] || die "--max-ratio must be a number, at least 1, or inf"
    [[ $GPUS$NODE_RANK =~ ^[0-9]+$ ]] || die "--gpus and --node-rank take whole numbers"
    ((NODE_RANK < NODES)) || die "--node-rank must be below --nodes"
    [[ $SEED =~ ^[0-9]+(,[0-9]+)*$ ]] || die "--seed takes whole numbers, such as 2 or 1,2,3"
    ! given seed || [[ -z $(extra_value --seed) ]] || die "give --seed before the --, and not after it as well"
    [[ $NAME =~ ^[-A-Za-z0-9_.+]*$ ]] || die "--name is part of a folder's name: use letters, digits and - _ . +"
    [[ ! .$NAME =~ \.seed[0-9]+$ ]] || die "--name $NAME is how a seed's folder is named; use --seed"
    for name in ${STAGES//,/ }; do
        [[ ,$ALL_STAGES, == *,$name,* ]] || die "--stages: there is no stage $name; choose from $ALL_STAGES"
    done
    [[ $WORK != *:* ]] || die "--work cannot contain a colon, which fairseq reads as a list of folders"
}
