#!/usr/bin/env bash
# Constituency parsing as translation into bracketed trees: section 6.3 of Vaswani et al. (2017), with AAN beside it.
#
#   --train FILE --valid FILE --test FILE   bracketed trees, plain or compressed. Each takes one file or many
#   --encoding NAME                         of files that are not UTF-8 or UTF-16
#   --size base                             the paper's parser, for a GPU: the base model with 4 layers at width 1,024
#   --size big                              the same with the big model's heads and feed-forward layers
#   --size tiny                             the preset for a CPU: 2 layers at width 128, with 3,000 pieces
#                                           and 6,000 updates of 1,024 tokens

# shellcheck source=recipes/lib/recipe.sh
source "$(dirname "$0")/lib/recipe.sh"
read_options parsing --systems transformer,aan --size base --vocab-size 16000 \
    --updates 20000 --tokens 8192 --batches 2 --save-every 1000 --max-length 1000 --max-ratio inf -- "$@"
text=$WORK/text
data=$WORK/data
search=(--beam 21 --search paper --lenpen 0.3 --max-len-a 1 --max-len-b 300)

case $SIZE in
    tiny) shape=(--encoder-layers 2 --decoder-layers 2) rate=4e-3 dropout=0 ;;
    *) shape=(--encoder-layers 4 --decoder-layers 4 --encoder-embed-dim 1024 --decoder-embed-dim 1024) rate=3e-4 dropout=0.3 ;;
esac

stage prepare "${STEP[@]}" linearise "${TRAIN_TREES[@]}" ${ENCODING:+--encoding "$ENCODING"} -o "$text/train"
stage prepare "${STEP[@]}" linearise "${VALID_TREES[@]}" ${ENCODING:+--encoding "$ENCODING"} -o "$text/valid"
stage prepare "${STEP[@]}" linearise "${TEST_TREES[@]}" ${ENCODING:+--encoding "$ENCODING"} -o "$text/test"
stage prepare aan prepare -s words -t symbols --train "$text/train" --valid "$text/valid" --no-stand-ins \
    "${CLEANING[@]}" --vocab-size "$VOCAB_SIZE" -o "$data"

for run in "${RUNS[@]}"; do # one for each of --systems and --seed
    choose_run "$run"
    stage train fairseq-train "$data" --user-dir "$PLUGIN" --task aan_translation -s words -t symbols \
        "${model[@]}" "${shape[@]}" --dropout "$dropout" --share-decoder-input-output-embed --seed "$seed" \
        --criterion aan_cross_entropy --label-smoothing 0.1 \
        --optimizer aan_adam --adam-betas '(0.9,0.98)' --clip-norm 1 \
        --lr "$rate" --lr-scheduler polynomial_decay --total-num-update "$UPDATES" --warmup-updates $((UPDATES / 10)) \
        --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES" \
        --required-batch-size-multiple 1 --skip-invalid-size-inputs-valid-test \
        --save-dir "$run/checkpoints" --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 2
done

for run in "${RUNS[@]}"; do
    # The rate has fallen to zero, which leaves nothing to average.
    stage average aan average "$run/checkpoints" --last 1 -o "$run/average.pt"
    # With labels other than English ones, aan export would take the symbols for Moses tokens of truecased text.
    stage export aan export "$run/average.pt" --data "$data" --case kept --tokenizer none --no-translates \
        --max-len-a 1 --max-len-b 300 -o "$run/model"
    for split in valid test; do
        stage generate aan translate "$run/model" "${search[@]}" --device "$DEVICE" \
            -i "$text/$split.words" -o "$run/$split.txt"
        stage score "${STEP[@]}" brackets "$run/$split.txt" "$text/$split.trees" -o "$run/$split"
    done
done

stage report "${STEP[@]}" parsing-report "$WORK" "${search[@]}" --device "$DEVICE"
