# shellcheck shell=bash
# What own_corpus.sh does when --finetune-from is a model folder. The model keeps its mixer and its tokeniser.
# shellcheck disable=SC2153,SC2154  # read_options sets the capitals, and choose_run the seed

text=$WORK/text
tuned=(--aan-mixer "$MIXER" --aan-rank "$RANK" -s "$SOURCE" -t "$TARGET")

stage prepare "${STEP[@]}" pairs "$ORIGINAL" -s "$SOURCE" -t "$TARGET" "${CORPORA[@]}" \
    ${GENERAL:+--general "$GENERAL"} ${ENCODING:+--encoding "$ENCODING"} "${CLEANING[@]}" -o "$text"

# Two things guard against forgetting: only low-rank adapters learn, and only a share of their change is shipped.
for run in "${RUNS[@]}"; do # one for each --seed
    choose_run "$run"
    stage train --into "$run/flags.txt" aan convert "$ORIGINAL" "${tuned[@]}" --fit "$text" -o "$run/converted.pt"
    stage train fairseq-train "$text" --user-dir "$PLUGIN" --task aan_folder --aan-folder "$ORIGINAL" \
        --arch transformer_aan_folder "${tuned[@]}" --finetune-from-model "$run/converted.pt" --seed "$seed" \
        --criterion aan_cross_entropy --optimizer aan_adam --adam-betas '(0.9,0.98)' \
        --lr 2e-3 --lr-scheduler polynomial_decay --total-num-update "$UPDATES" --warmup-updates $((UPDATES / 10)) \
        --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES" \
        --required-batch-size-multiple 1 --skip-invalid-size-inputs-valid-test \
        --save-dir "$run/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 2
done

splits=(valid ${HAS_TEST:+test} ${GENERAL:+general})
# translate MODEL FOLDER
translate() {
    for split in "${splits[@]}"; do
        stage generate "${STEP[@]}" measure "$1" "$text/$split.source" -s "$SOURCE" -t "$TARGET" --device "$DEVICE" \
            -o "$2/$split"
    done
}

for run in "${RUNS[@]}"; do
    stage average aan average "$run/checkpoints" --last 1 -o "$run/average.pt"
    stage export aan export "$run/average.pt" --data "$ORIGINAL" --interpolate "$INTERPOLATE" --weights "$STORAGE" \
        ${HAS_SELECTOR:+--calibrate "$text/train.source"} -o "$run/model"
    translate "$run/model" "$run"
done
translate "$ORIGINAL" "$WORK/original"

stage report "${STEP[@]}" tuning-report "$WORK" "${splits[@]}"
