# shellcheck shell=bash
# The train stage: fairseq-train's command for RUN. A recipe sets, or may replace:
#
#   TRAIN_DATA, TRAIN_TASK   fairseq-train's data argument, and its task's flags      (prepare_data sets these three)
#   TRAIN_INPUTS             the files whose change makes it another run
#   MODEL, TRAINING          the architecture's flags; the schedule's and any others
#   CRITERION, OPTIMIZER     their flags
#   EVAL_BLEU                "no" to validate without decoding
#   AVERAGE                  how many of the last checkpoints will be averaged

CRITERION=(--criterion aan_cross_entropy --label-smoothing 0.1)
OPTIMIZER=(--optimizer aan_adam --adam-betas '(0.9,0.98)')
EVAL_BLEU=yes

# Sets RECIPE to the flags that decide what is learnt. All others may change from one start to the next.
choose_recipe() {
    RECIPE=("${TRAIN_TASK[@]}" "${MODEL[@]}" "${CRITERION[@]}" "${OPTIMIZER[@]}" "${TRAINING[@]}" --seed "$SEED")
}

# What defines the run, a word to a line.
run_settings() { checksums "${TRAIN_INPUTS[@]}" && printf '%s\n' "${RECIPE[@]}" "${EXTRA[@]}" "$TOKENS tokens per update"; }

# Sets VALIDATION. Its BLEU is of a greedy search, which is cheap enough for a curve.
choose_validation() {
    VALIDATION=(--validate-interval-updates "$SAVE_EVERY" --validate-interval 1000000 --max-tokens-valid 4096)
    [[ $EVAL_BLEU == yes ]] || return 0
    VALIDATION+=(--eval-bleu --eval-bleu-args '{"beam":1,"max_len_a":2,"max_len_b":10}')
    if [[ $TARGET =~ ^(zh|ja)([-_]|$) ]]; then
        VALIDATION+=(--eval-tokenized-bleu) # of pieces, since fairseq can only cut words at spaces
    elif among --tokenized "${SCORING[*]}"; then
        VALIDATION+=(--eval-bleu-remove-bpe subword_nmt --eval-bleu-detok moses
            --eval-bleu-detok-args "{\"target_lang\":\"$TARGET\"}")
    else
        VALIDATION+=(--eval-bleu-remove-bpe sentencepiece)
    fi
}

# with_progress LOG COMMAND...
with_progress() { "${@:2}" 2>&1 | "${STEP[@]}" progress --updates "$UPDATES" --log "$1"; }

do_train() {
    choose_recipe
    if [[ $MODE == describe ]]; then
        quoted "${RECIPE[@]}" "${EXTRA[@]}" "$TOKENS" "$UPDATES"
        return
    fi
    if [[ $MODE == run ]]; then
        examine_run
        [[ -z $FINISHED ]] || { say "$RUN needs no more training: $FINISHED" && return; }
    fi
    choose_validation
    local board said log=$RUN/train.log status=0
    board=$(extra_value --tensorboard-logdir) # runs that shared one folder would be drawn as one curve
    local command=("${LAUNCH[@]}" "$TRAIN_DATA" --user-dir "$USER_DIR" "${RECIPE[@]}" "${HARDWARE[@]}"
        --max-update "$UPDATES" --save-dir "$RUN/checkpoints" --save-interval-updates "$SAVE_EVERY"
        --keep-interval-updates $((AVERAGE + 1)) --no-epoch-checkpoints --save-interval 1000000 "${VALIDATION[@]}"
        --log-format json --log-interval $((UPDATES < 2000 ? (UPDATES + 19) / 20 : 100)) "${EXTRA[@]}"
        ${board:+--tensorboard-logdir "$board/${RUN##*/}"})
    announce "$(quoted "${command[@]}")" || return 0
    if ((NODE_RANK == 0)); then
        with_progress "$log" "${command[@]}" || status=$?
    else # fairseq logs no progress here, so only a failure is worth showing
        log=$RUN/node$NODE_RANK.log
        said=$(with_progress "$log" "${command[@]}" 2>&1) || { status=$? && say "$said"; }
    fi
    ((status == 0)) || say "$(basename "$0"): training failed with status $status; all its output is in $log"
    return "$status"
}

# RUN/run.txt tells the report what sets this run apart.
describe_run() {
    local settings later_seed file=$RUN/checkpoints/rescheduled.txt
    later_seed=$(extra_value --seed)
    settings=$("${STEP[@]}" settings <"$RUN/checkpoints/settings.txt")
    [[ ! -s $file ]] || settings+=$'\n'--rescheduled-at$'\n'$(cut -d ' ' -f 1 "$file" | uniq | paste -sd , -)
    write_lines "$RUN/run.txt" "$SYSTEM" "$NAME" "${later_seed:-$SEED}" "$settings"
}

train_run() {
    wanted train || return 0
    local arguments=(train "$RUN" "$RUN/checkpoints/checkpoint_last.pt" "${TRAIN_INPUTS[@]}")
    if ((NODE_RANK == 0)); then
        stage "${arguments[@]}"
        [[ $MODE != run || ! -f $RUN/checkpoints/settings.txt ]] || describe_run
    elif [[ $MODE == run ]] && has_checkpoints && is_done "${arguments[@]}"; then
        say "== train in $RUN: already done"
    else
        do_train # node 0 alone keeps the stamps
    fi
}
