#!/usr/bin/env bash
# WMT17 news: WMT's raw text and 32k sentencepiece pieces, with the AAN authors' training settings.
#
#   --pair SRC-TGT      English to or from cs, de, fi, lv, ru or tr, such as en-tr or fi-en (default: en-de)

# shellcheck source=recipes/lib/recipe.sh
source "$(dirname "$0")/lib/recipe.sh"
read_options wmt17 --size base --vocab-size 32000 --updates 100000 --tokens 25000 --batches 8 --save-every 1500 -- "$@"
data=$WORK/data

# The Noam schedule peaks at (width x warm-up)^-0.5.
rate=6.9877e-4
[[ $SIZE != big ]] || rate=4.9411e-4

stage download # the files that corpora/corpora.txt lists; CORPORA is their --train, --valid and --test
stage prepare aan prepare -s "$SOURCE" -t "$TARGET" "${CORPORA[@]}" --no-stand-ins \
    --max-length "${MAX_LENGTH:-256}" ${MAX_RATIO:+--max-ratio "$MAX_RATIO"} --vocab-size "$VOCAB_SIZE" -o "$data"

for run in "${RUNS[@]}"; do # one for each of --systems and --seed
    choose_run "$run"
    stage train fairseq-train "$data" --user-dir "$PLUGIN" --task aan_translation -s "$SOURCE" -t "$TARGET" \
        "${model[@]}" --share-all-embeddings --seed "$seed" \
        --criterion aan_cross_entropy --label-smoothing 0.1 \
        --optimizer aan_adam --adam-betas '(0.9,0.98)' --adam-eps 1e-9 \
        --lr "$rate" --lr-scheduler inverse_sqrt --warmup-updates 4000 \
        --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES" \
        --save-dir "$run/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 6
done

for run in "${RUNS[@]}"; do
    stage average aan average "$run/checkpoints" --last 5 -o "$run/average.pt"
    for split in valid test; do
        stage generate --into "$run/$split.log" fairseq-generate "$data" --user-dir "$PLUGIN" \
            --task aan_translation -s "$SOURCE" -t "$TARGET" --path "$run/average.pt" --gen-subset "$split" \
            --beam 4 --aan-search paper --lenpen 0.6 --max-len-a 1 --max-len-b 50 --batch-size 128 "${DECODING_DEVICE[@]}"
        stage score --into "$run/$split.json" aan score "$run/$split.log" "$data/$split.$TARGET" --lang "$TARGET" \
            ${TOKENIZED:+--tokenized} --json
    done
    stage export aan export "$run/average.pt" --data "$data" -o "$run/model"
done

stage report "${STEP[@]}" report "$WORK" "$data" ${TOKENIZED:+--tokenized} --device "$DEVICE"
