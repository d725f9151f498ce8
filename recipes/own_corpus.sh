#!/usr/bin/env bash
# Your own parallel text, from raw files to a model folder and a report. A PREFIX names PREFIX.SRC and PREFIX.TGT.
#
#   --source SRC --target TGT         the two languages
#   --train PREFIX --valid PREFIX     the training and validation text, in any form that aan prepare reads
#   --test PREFIX                     a test set (optional). Repeat any of these three to add a corpus
#   --encoding NAME                   of text that is not UTF-8 or UTF-16
#
# The defaults suit some tens of thousands of pairs. For millions, add
#   --size base --updates 100000 --tokens 25000 --batches 8 --save-every 1500
#
# With --finetune-from and a model folder, the defaults are 200 updates of 512 tokens, and there are:
#   --general PREFIX                  a test set from outside the domain, on which the report shows what was forgotten
#   --interpolate SHARE               ship this share of what was learnt; 1 forgets most (default: 0.7)
#   --rank N                          of the adapters that learn (default: 16)

# shellcheck source=recipes/lib/recipe.sh
source "$(dirname "$0")/lib/recipe.sh"
read_options own_corpus --size tiny --updates 3000 --tokens 2048 --batches 1 --save-every 500 -- "$@"
if [[ -n $ORIGINAL ]]; then
    # shellcheck source=recipes/lib/finetune_folder.sh
    source "$(dirname "$0")/lib/finetune_folder.sh"
    exit
fi
data=$WORK/data

case $SIZE in
    tiny) rate=3e-3 ;;
    base) rate=7e-4 ;;
    big) rate=5e-4 ;;
esac

stage prepare aan prepare -s "$SOURCE" -t "$TARGET" "${CORPORA[@]}" ${ENCODING:+--encoding "$ENCODING"} \
    "${CLEANING[@]}" ${VOCAB_SIZE:+--vocab-size "$VOCAB_SIZE"} -o "$data"

for run in "${RUNS[@]}"; do # one for each of --systems and --seed
    choose_run "$run"
    stage train fairseq-train "$data" --user-dir "$PLUGIN" --task aan_translation -s "$SOURCE" -t "$TARGET" \
        "${model[@]}" --share-all-embeddings --seed "$seed" \
        --criterion aan_cross_entropy --label-smoothing 0.1 \
        --optimizer aan_adam --adam-betas '(0.9,0.98)' \
        --lr "$rate" --lr-scheduler polynomial_decay --total-num-update "$UPDATES" --warmup-updates $((UPDATES / 10)) \
        --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES" \
        --save-dir "$run/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 2
done

for run in "${RUNS[@]}"; do
    # The rate has fallen to zero, which leaves nothing to average.
    stage average aan average "$run/checkpoints" --last 1 -o "$run/average.pt"
    for split in valid ${HAS_TEST:+test}; do
        stage generate --into "$run/$split.log" fairseq-generate "$data" --user-dir "$PLUGIN" \
            --task aan_translation -s "$SOURCE" -t "$TARGET" --path "$run/average.pt" --gen-subset "$split" \
            --beam 4 --max-len-a 2 --max-len-b 10 --batch-size 128 "${DECODING_DEVICE[@]}"
        stage score --into "$run/$split.json" aan score "$run/$split.log" "$data/$split.$TARGET" --lang "$TARGET" \
            ${TOKENIZED:+--tokenized} --json
    done
    stage export aan export "$run/average.pt" --data "$data" -o "$run/model"
done

stage report "${STEP[@]}" report "$WORK" "$data" ${TOKENIZED:+--tokenized} --device "$DEVICE"
