# shellcheck shell=bash
# From a data folder to a report. A recipe sets TRAINING, SEARCH and SCORING (flags) and AVERAGE (a count).

# shellcheck source=recipes/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=recipes/lib/data.sh
source "$RECIPES/lib/data.sh"
# shellcheck source=recipes/lib/hardware.sh
source "$RECIPES/lib/hardware.sh"

CRITERION=(--criterion aan_cross_entropy)

# Sets MODEL to the flags of the system named.
choose_model() {
    local stock ours
    case $SIZE in
        base) stock=(--arch transformer_wmt_en_de) ours=(--arch transformer_aan_wmt_en_de) ;;
        big) stock=(--arch transformer_wmt_en_de_big) ours=(--arch transformer_aan_wmt_en_de_big) ;;
        tiny)
            ours=(--arch transformer_aan_tiny)
            stock=(--arch transformer --encoder-layers 3 --decoder-layers 3 --encoder-embed-dim 128
                --encoder-ffn-embed-dim 512 --encoder-attention-heads 4 --decoder-attention-heads 4
                --encoder-normalize-before --decoder-normalize-before)
            ;;
        *) die "--size must be base, big or tiny" ;;
    esac
    case $1 in
        transformer) MODEL=("${stock[@]}") ;;
        aan) MODEL=("${ours[@]}" --aan-ffn) ;;
        aan-no-ffn) MODEL=("${ours[@]}" --no-aan-ffn) ;;
        aan-no-gate) MODEL=("${ours[@]}" --aan-ffn --no-aan-gate) ;;
        decay) MODEL=("${ours[@]}" --aan-mixer decay --no-aan-ffn) ;;
        ssru | projected) MODEL=("${ours[@]}" --aan-mixer "$1") ;;
        *) die "--systems: there is no system $1; see --help" ;;
    esac
}

# The same settings on other hardware, or with more updates, go on with the same run. Other changes are refused.
guard_run() {
    local file=$RUN/checkpoints/settings.txt settings
    settings=$(checksums "$DATA"/dict.* "$DATA"/train.*.bin && printf '%s\n' "$@")
    if compgen -G "$(printf %q "$RUN")/checkpoints/checkpoint*.pt" >/dev/null && [[ -f $file ]] &&
        ! diff "$file" - <<<"$settings" >&2; then
        die "$RUN was trained with other data or settings (above); choose another --work, or delete that folder"
    fi
    mkdir -p "$RUN/checkpoints"
    printf '%s\n' "$settings" >"$file.partial" && mv "$file.partial" "$file"
}

do_train() {
    local recipe=(--task aan_translation -s "$SOURCE" -t "$TARGET" "${MODEL[@]}" "${CRITERION[@]}" --label-smoothing 0.1
        --optimizer aan_adam --adam-betas '(0.9,0.98)' "${TRAINING[@]}" --seed "$SEED")
    local command=("${LAUNCH[@]}" "$DATA" --user-dir "$USER_DIR" "${recipe[@]}" "${HARDWARE[@]}" --max-update "$UPDATES"
        --save-dir "$RUN/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates $((AVERAGE + 1))
        --no-epoch-checkpoints --validate-interval 1000000 --save-interval 1000000 --max-tokens-valid 4096
        --log-format json --log-interval $((UPDATES < 2000 ? (UPDATES + 19) / 20 : 100)) "${EXTRA[@]}")
    if [[ $MODE == describe ]]; then
        quoted "${recipe[@]}" "${EXTRA[@]}" "$TOKENS" "$UPDATES"
        return
    fi
    if [[ $MODE == run ]] && ((NODE_RANK == 0)); then
        guard_run "${recipe[@]}" "${EXTRA[@]}" "$TOKENS tokens per update"
        local reached
        reached=$("$PYTHON" "$RECIPES/lib/resume.py" "$RUN/checkpoints")
        ((reached < UPDATES)) || return 0
    fi
    announce "$(quoted "${command[@]}")" || return 0
    if ((NODE_RANK > 0)); then
        "${command[@]}" # node 0 alone keeps the records
        return
    fi
    "${command[@]}" | tee -a "$RUN/train.log" >&2
}

do_average() { run aan average "$RUN/checkpoints" --last "$AVERAGE" -o "$RUN/average.pt"; }

held_out_sets() { [[ $MODE == print || -f $DATA/test.$TARGET ]] && echo valid test || echo valid; }

do_generate() {
    local split
    for split in $(held_out_sets); do
        run_into "$RUN/$split.log" fairseq-generate "$DATA" --user-dir "$USER_DIR" --task aan_translation \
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

do_export() { run aan export "$RUN/average.pt" --data "$DATA" -o "$RUN/model"; }

train_system() {
    if ((NODE_RANK > 0)); then
        do_train
        return
    fi
    stage train "$RUN" "$RUN/checkpoints/checkpoint_last.pt" "$DATA"/dict.* "$DATA"/train.*.bin
    stage average "$RUN" "$RUN/average.pt" "$RUN/checkpoints/checkpoint_last.pt"
}

evaluate_system() {
    local split texts=() logs=()
    for split in $(held_out_sets); do
        texts+=("$DATA/$split.$SOURCE" "$DATA/$split.$TARGET")
        logs+=("$RUN/$split.log")
    done
    stage generate "$RUN" "$RUN/valid.log" "$RUN/average.pt" "${texts[@]}"
    stage score "$RUN" "$RUN/valid.json" "${logs[@]}"
    stage export "$RUN" "$RUN/model" "$RUN/average.pt"
}

# Refuses a bad option before any stage has run.
check_plan() {
    local system
    [[ $SYSTEMS != all ]] || SYSTEMS=transformer,aan,aan-no-ffn,aan-no-gate
    for system in ${SYSTEMS//,/ }; do choose_model "$system"; done
    plan_hardware
    [[ $MODE == print ]] || mkdir -p "$WORK"
}

# A recipe may list SYSTEM=BLEU in PUBLISHED.
report() {
    if wanted report; then
        run "$PYTHON" "$RECIPES/lib/report.py" "$WORK" "$DATA" "${SCORING[@]}" --published "${PUBLISHED[@]}"
    fi
}

run_systems() {
    local system
    for system in ${SYSTEMS//,/ }; do
        RUN=$WORK/$system
        choose_model "$system"
        train_system
        evaluate_system
    done
}
