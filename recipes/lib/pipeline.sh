# shellcheck shell=bash
# What a recipe sources. After parse_options and its own settings, it calls check_plan, and then its stages in order.

# shellcheck source=recipes/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=recipes/lib/options.sh
source "$RECIPES/lib/options.sh"
# shellcheck source=recipes/lib/hardware.sh
source "$RECIPES/lib/hardware.sh"
# shellcheck source=recipes/lib/data.sh
source "$RECIPES/lib/data.sh"
# shellcheck source=recipes/lib/systems.sh
source "$RECIPES/lib/systems.sh"
# shellcheck source=recipes/lib/finetuning.sh
source "$RECIPES/lib/finetuning.sh"
# shellcheck source=recipes/lib/resuming.sh
source "$RECIPES/lib/resuming.sh"
# shellcheck source=recipes/lib/training.sh
source "$RECIPES/lib/training.sh"
# shellcheck source=recipes/lib/evaluating.sh
source "$RECIPES/lib/evaluating.sh"

# Refuses a bad option before any stage has run.
check_plan() {
    local system
    [[ -z $LIKE || -n $FINETUNE_FROM ]] || die "--like names the data folder of the checkpoint in --finetune-from"
    for system in $(list_systems); do choose_model "$system"; done
    [[ -z $FINETUNE_FROM ]] || plan_finetuning
    if [[ $MODE == run && -f $WORK/.distil.done ]] && trains_from_text; then
        die "$WORK holds students, whose data this recipe would replace; choose another --work"
    elif [[ $MODE == run && -f $WORK/.prepare.done && ! -d $WORK/teacher ]] && ! trains_from_text; then
        die "$WORK holds another recipe's data, which a student's would replace; choose another --work"
    fi
    plan_hardware
    [[ $MODE == print ]] || mkdir -p "$WORK"
}

# for_each_run FUNCTION...: calls them for every system and seed, with SYSTEM, MODEL, SEED and RUN set.
for_each_run() {
    local system action
    for system in $(list_systems); do
        [[ -n $FINETUNE_FROM ]] || choose_model "$system"
        for SEED in $SEEDS; do
            choose_run "$system"
            for action; do "$action"; done
        done
    done
}

run_systems() {
    check_fairseqs_finetuning
    if ((NODES == 1)); then
        for_each_run train_run average_run evaluate_run
    else # the other nodes would give up waiting while node 0 decodes
        for_each_run train_run
        for_each_run average_run evaluate_run
    fi
}
