#!/usr/bin/env bash
# Multi30k English-German (29,000 image captions): the whole pipeline with a tiny model, for a laptop.

# shellcheck source=recipes/lib/recipe.sh
source "$(dirname "$0")/lib/recipe.sh"
read_options multi30k --size tiny --vocab-size 4000 --updates 3000 --tokens 2048 --batches 1 --save-every 500 -- "$@"
data=$WORK/data

stage download # the files that corpora/corpora.txt lists; CORPORA is their --train, --valid and --test
stage prepare aan prepare -s en -t de "${CORPORA[@]}" "${CLEANING[@]}" --vocab-size "$VOCAB_SIZE" -o "$data"

for run in "${RUNS[@]}"; do # one for each of --systems and --seed
    choose_run "$run"
    stage train fairseq-train "$data" --user-dir "$PLUGIN" --task aan_translation -s en -t de \
        "${model[@]}" --share-all-embeddings --dropout 0.1 --seed "$seed" \
        --criterion aan_cross_entropy --label-smoothing 0.1 \
        --optimizer aan_adam --adam-betas '(0.9,0.98)' \
        --lr 3e-3 --lr-scheduler polynomial_decay --total-num-update "$UPDATES" --warmup-updates $((UPDATES / 10)) \
        --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES" \
        --save-dir "$run/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 2
done

for run in "${RUNS[@]}"; do
    # The rate has fallen to zero, which leaves nothing to average.
    stage average aan average "$run/checkpoints" --last 1 -o "$run/average.pt"
    for split in valid test; do
        stage generate --into "$run/$split.log" fairseq-generate "$data" --user-dir "$PLUGIN" \
            --task aan_translation -s en -t de --path "$run/average.pt" --gen-subset "$split" \
            --beam 4 --max-len-a 2 --max-len-b 10 --batch-size 128 "${DECODING_DEVICE[@]}"
        stage score --into "$run/$split.json" aan score "$run/$split.log" "$data/$split.de" --lang de \
            ${TOKENIZED:+--tokenized} --json
    done
    stage export aan export "$run/average.pt" --data "$data" -o "$run/model"
done

stage report "${STEP[@]}" report "$WORK" "$data" ${TOKENIZED:+--tokenized} --device "$DEVICE"
