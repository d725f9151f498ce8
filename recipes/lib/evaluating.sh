# shellcheck shell=bash
# From a run's checkpoints to its scores, its model folder and the report. A recipe sets SEARCH and SCORING (flags).

do_average() {
    if [[ -n $PATIENCE ]]; then
        run aan average "$RUN/checkpoints/checkpoint_best.pt" -o "$RUN/average.pt"
    else
        run aan average "$RUN/checkpoints" --last "$AVERAGE" -o "$RUN/average.pt"
    fi
}

# RUN/average.pt is what gets scored and shipped: the mean of the last checkpoints, or with patience the best one.
average_run() {
    local chosen=last
    [[ -z $PATIENCE ]] || chosen=best
    stage average "$RUN" "$RUN/average.pt" "$RUN/checkpoints/checkpoint_$chosen.pt"
}

held_out_sets() { [[ $MODE == print || -f $DATA/test.$TARGET ]] && echo valid test || echo valid; }

do_generate() {
    local split
    for split in $(held_out_sets); do
        run_quietly_into "$RUN/$split.log" fairseq-generate "$DATA" --user-dir "$USER_DIR" --task aan_translation \
            -s "$SOURCE" -t "$TARGET" --path "$RUN/average.pt" --gen-subset "$split" --beam 4 "${SEARCH[@]}" \
            --batch-size 128 "${DEVICE[@]}"
    done
}

do_score() {
    local split
    for split in $(held_out_sets); do
        run_into "$RUN/$split.json" aan score "$RUN/$split.log" "$DATA/$split.$TARGET" --lang "$TARGET" \
            "${SCORING[@]}" --json
    done
}

do_export() { export_model "$RUN/model" "$RUN/average.pt" --data "$DATA"; }

evaluate_run() {
    local split texts=() logs=()
    for split in $(held_out_sets); do
        texts+=("$DATA/$split.$SOURCE" "$DATA/$split.$TARGET")
        logs+=("$RUN/$split.log")
    done
    stage generate "$RUN" "$RUN/valid.log" "$RUN/average.pt" "${texts[@]}"
    stage score "$RUN" "$RUN/valid.json" "${logs[@]}"
    stage export "$RUN" "$RUN/model" "$RUN/average.pt"
}

# is_outdated FOLDER: has a checkpoint, or the held-out text, changed since that run's scores were made from it?
is_outdated() {
    local name checksum file _
    while read -r _ name checksum; do
        for file in "$1/checkpoints/$name" "$1/$name" "$DATA/$name"; do
            [[ ! -f $file || $(cksum <"$file") == "$checksum" ]] || return 0
        done
    done < <(grep -sh '^input ' "$1"/.{average,generate,score}.done)
    return 1
}

timing_device() { ((GPUS)) && echo cuda:0 || echo cpu; }

# A recipe may list SYSTEM=BLEU in PUBLISHED.
report() {
    wanted report || return 0
    local scores outdated=()
    for scores in "$WORK"/*/valid.json; do
        if [[ $MODE == run ]] && is_outdated "${scores%/*}"; then outdated+=(--outdated "${scores%/*}"); fi
    done
    run "${STEP[@]}" report "$WORK" "$DATA" "${SCORING[@]}" "${outdated[@]}" --device "$(timing_device)" \
        --published "${PUBLISHED[@]}"
}
