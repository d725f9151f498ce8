# shellcheck shell=bash
# What every recipe uses: read_options, stage and choose_run. The work is done in aan_plugin/workflow/recipes.
# shellcheck disable=SC2034,SC2153  # the recipes read what is set here, and Python sets the capitals

set -eo pipefail

# read_options RECIPE DEFAULTS... -- "$@"
# Python checks the options and the hardware, and starts the script again with the settings in its environment:
# --work as WORK, --save-every as SAVE_EVERY, and so on. start.py lists them.
read_options() {
    if [[ $AAN_RECIPE_PID != "$$" ]]; then
        local root python
        root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
        command -v aan >/dev/null || PATH=$root/.venv/bin:$PATH
        python=$(dirname "$(command -v aan || echo .)")/python
        [[ -x $python ]] || python=python3
        if command -v aan >/dev/null; then
            PLUGIN=$(aan path)
        else # --help and --dry-run need no install
            PLUGIN=$root/aan_plugin
            export PYTHONPATH=$root
        fi
        export PLUGIN AAN_RECIPE_PID=$$
        exec "$python" -m aan_plugin.workflow.recipes start "$BASH" "$0" "$root/recipes/corpora" "$@"
    fi
    STEP=("$PYTHON" -m aan_plugin.workflow.recipes)
    local list
    for list in RUNS CORPORA CLEANING DIRECTION DECODING_DEVICE {TRAIN,VALID,TEST}_TREES; do # each has an item on a line
        IFS=$'\n' read -r -d '' -a "${list?}" <<<"${!list}" || true
    done
}

# stage NAME [--into FILE] COMMAND...
# Runs the command, unless --stages leaves it out or it has been run on the same inputs. --dry-run only prints it.
# --into is the shell's >, but writes the whole file or nothing.
# fairseq-train also gets its launcher, the flags for the hardware and the log, and those after --; and it resumes.
stage() { "${STEP[@]}" stage "$@"; }

# choose_run WORK/SYSTEM[.NAME][.seedN]: sets seed, and model to the flags of that system at --size.
choose_run() {
    local name=${1##*/} stock ours
    seed=1
    [[ ! $name =~ \.seed([0-9]+)$ ]] || seed=${BASH_REMATCH[1]}
    case $SIZE in
        base) stock=(--arch transformer_wmt_en_de) ours=(--arch transformer_aan_wmt_en_de) ;;
        big) stock=(--arch transformer_wmt_en_de_big) ours=(--arch transformer_aan_wmt_en_de_big) ;;
        tiny)
            ours=(--arch transformer_aan_tiny)
            stock=(--arch transformer --encoder-layers 3 --decoder-layers 3 --encoder-embed-dim 128
                --encoder-ffn-embed-dim 512 --encoder-attention-heads 4 --decoder-attention-heads 4
                --encoder-normalize-before --decoder-normalize-before)
            ;;
    esac
    case ${name%%.*} in
        transformer) model=("${stock[@]}") ;;
        aan) model=("${ours[@]}" --aan-ffn) ;;
        aan-no-ffn) model=("${ours[@]}" --no-aan-ffn) ;;
        aan-no-gate) model=("${ours[@]}" --aan-ffn --no-aan-gate) ;;
        decay) model=("${ours[@]}" --aan-mixer decay --no-aan-ffn) ;;
        ssru) model=("${ours[@]}" --aan-mixer ssru) ;;
        projected) model=("${ours[@]}" --aan-mixer projected) ;;
    esac
    [[ -z $FINETUNED_MODEL ]] || read -ra model <<<"$FINETUNED_MODEL"
}
