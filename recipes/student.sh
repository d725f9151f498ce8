#!/usr/bin/env bash
# From a trained Transformer to a student with a fixed-size state. The teacher translates some text, is converted, and
# learns from its own translations and distributions. The report sets the student's BLEU and speed beside the teacher's.
#
# From a model folder, made by aan import or aan export. The mixers are trained, and any adapters:
#   --teacher MODEL           the folder
#   --text FILE               text in the source language
#   --source L --target L     the direction (default: the folder's)
#   --valid P, --test P       report on P.SOURCE; BLEU needs P.TARGET (default: agreement with the teacher)
#   --sentences N             how many to draw from the text (default: enough for the first run's updates)
#   --rank N                  train the other matrices through adapters of this rank (default: 16 with --keep or
#                             --mixer attention; else, and with --decoder-layers, 0)
#
# From a checkpoint. All weights are trained; at base size, add about --updates 25000 --tokens 25000 --batches 8
#   --teacher CHECKPOINT      the Transformer
#   --data DIR                its data folder, made by aan prepare
#
# For both:
#   --mixer M                 projected, ssru, average, average-ffn or decay (default: projected; with --data, ssru);
#                             or attention, which keeps self-attention
#   --keep SHARE              prune the layers to this share of their multiply-adds first (default: 1)
#   --decoder-layers N        keep only N decoder layers; without --rank, train all weights (default: all layers)
#   --rate R                  the peak learning rate (default: 0.02 of each weight's size; for all weights 2e-4, and
#                             7e-4 with --data)

# shellcheck source=recipes/lib/recipe.sh disable=SC2153  # read_options sets the capitals
source "$(dirname "$0")/lib/recipe.sh"
# With --text, the defaults are 2,000 updates of 1,024 tokens, saved every 100.
read_options student --updates 3000 --tokens 2048 --batches 1 --save-every 500 -- "$@"
teacher=$WORK/teacher text=$WORK/text

mixer=(--aan-mixer "${MIXER%-ffn}" ${DECODER_LAYERS:+--decoder-layers "$DECODER_LAYERS"})
[[ $MIXER != *-ffn ]] || mixer+=(--aan-ffn)
lag=()
[[ $MIXER != projected ]] || lag=(--aan-lag) # as aan convert makes it of a model folder
schedule=(--lr "$RATE" --lr-scheduler polynomial_decay --total-num-update "$UPDATES" --warmup-updates $((UPDATES / 10))
    --max-tokens "$MAX_TOKENS" --update-freq "$UPDATE_FREQ" --max-update "$UPDATES"
    --save-interval-updates "$SAVE_EVERY" --keep-interval-updates 2)

# prune FOLDER TEXT: sets start to that model folder, or with --keep to its pruned copy, which all students share.
prune() {
    start=$1
    [[ -n $KEEP ]] || return 0
    start=$teacher/keep-$KEEP
    stage prune --into "$start.flags" aan convert "$1" "${DIRECTION[@]}" --keep "$KEEP" --aan-mixer attention \
        --fit "$2" -o "$start.pt"
    stage prune aan export "$start.pt" --data "$1" -o "$start"
}

# convert MODEL [FLAGS...]: makes each run's starting point. There is a run for each --seed.
convert() {
    for run in "${RUNS[@]}"; do
        stage convert --into "$run/flags.txt" aan convert "$@" "${mixer[@]}" -o "$run/converted.pt"
    done
}

if [[ -n $TEXT ]]; then # From a model folder: the teacher translates a sample of the text.
    calibration=$text/train.source
    stage teacher ln -sfn "$TEACHER" "$teacher/model"
    stage prepare "${STEP[@]}" sample "$teacher/model" "$TEXT" "${DIRECTION[@]}" --sentences "$SENTENCES" -o "$text"
    stage distil aan distil "$teacher/model" "$text" "${DIRECTION[@]}" --device "$DEVICE"
    prune "$teacher/model" "$text"
    convert "$start" "${DIRECTION[@]}" ${RANK:+--aan-rank "$RANK"} --fit "$text"

    optimizer=(--optimizer aan_soap --fp16-no-flatten-grads)
    if [[ -n $RANK ]]; then
        optimizer+=(--aan-rank "$RANK")
    elif [[ -n $DECODER_LAYERS ]]; then # the layers that stay must take over the work of others
        optimizer=(--optimizer aan_adam --adam-betas '(0.9,0.98)')
    else
        optimizer+=(--aan-freeze ${HAS_EPOCHS:+--aan-encoder-cache "$WORK"})
    fi
    for run in "${RUNS[@]}"; do
        choose_run "$run"
        # Rounding a batch down to a multiple of 8 sentences would halve some of these small ones.
        stage train fairseq-train "$text" --user-dir "$PLUGIN" --task aan_folder --aan-folder "$start" \
            "${DIRECTION[@]}" --arch transformer_aan_folder "${mixer[@]}" "${lag[@]}" \
            --finetune-from-model "$run/converted.pt" --required-batch-size-multiple 1 --seed "$seed" \
            --criterion aan_distillation --aan-stored-teacher "$teacher/model" --aan-teacher-share 1 \
            "${optimizer[@]}" "${schedule[@]}" --save-dir "$run/checkpoints"
    done
else # From a checkpoint: the teacher translates its whole training set, and every weight is tuned.
    data=$WORK/data calibration=$text/train.$SOURCE
    stage teacher aan average "$TEACHER" -o "$teacher/average.pt"
    stage distil aan export "$teacher/average.pt" --data "$DATA" -o "$teacher/fp32"
    if [[ -n $TRAIN_TOKENIZED ]]; then
        stage distil --into "$text/train.$SOURCE" "${STEP[@]}" detokenize "$DATA/train.$SOURCE" "$SOURCE"
    else
        stage distil --into "$text/train.$SOURCE" cat "$DATA/train.$SOURCE"
    fi
    stage distil aan translate "$teacher/fp32" -i "$text/train.$SOURCE" -o "$text/train.$TARGET" \
        --split none --device "$ALL_DEVICES" --resume
    stage prepare aan prepare -s "$SOURCE" -t "$TARGET" --train "$text/train" --valid "$DATA/valid" \
        ${TEST_SOURCE:+--test "$DATA/test"} --like "$DATA" "${CLEANING[@]}" -o "$data"
    if [[ -n $KEEP || $MIXER == attention ]]; then # fairseq's own Transformer cannot have layers of several widths
        prune "$teacher/fp32" "$data"
        convert "$start" --fit "$data"
        student=(--task aan_folder --aan-folder "$start" --arch transformer_aan_folder "${mixer[@]}" "${lag[@]}")
        teaching=$teacher/fp32
    else
        convert "$teacher/average.pt"
        student=(FLAGS_PRINTED_BY_CONVERT)
        [[ ! -f ${RUNS[0]}/flags.txt ]] || read -ra student <"${RUNS[0]}/flags.txt"
        student=(--task aan_translation -s "$SOURCE" -t "$TARGET" "${student[@]}")
        start=$data teaching=$teacher/average.pt
    fi
    for run in "${RUNS[@]}"; do
        choose_run "$run"
        stage train fairseq-train "$data" --user-dir "$PLUGIN" "${student[@]}" \
            --finetune-from-model "$run/converted.pt" --dropout 0.1 --seed "$seed" \
            --criterion aan_distillation --aan-teacher "$teaching" --label-smoothing 0.1 \
            --optimizer aan_adam --adam-betas '(0.9,0.98)' "${schedule[@]}" --save-dir "$run/checkpoints"
    done
fi

# evaluate RUN SPLIT SOURCE REFERENCE. It measures the model folder that one would ship, and not its checkpoint.
evaluate() {
    local run=$1 split=$2 source=$3 reference=$4
    [[ -n $source ]] || return 0
    stage generate "${STEP[@]}" measure "$run/model" "$source" "${DIRECTION[@]}" --device "$DEVICE" -o "$run/$split"
    if [[ $run != "$teacher" || -n $TEACHER_HAS_SELECTOR ]]; then
        stage generate "${STEP[@]}" measure "$run/model" "$source" "${DIRECTION[@]}" --device "$DEVICE" \
            -o "$run/$split.fast" --fast
    fi
    if [[ -n $reference ]]; then
        stage score --into "$run/$split.json" aan score "$run/$split.txt" "$reference" --lang "$TARGET" --json
    fi
}

for run in "${RUNS[@]}" "$teacher"; do
    shipping=(--weights int8 --calibrate "$calibration" -o "$run/model")
    if [[ $run != "$teacher" ]]; then
        stage average aan average "$run/checkpoints" --last 1 -o "$run/average.pt"
        stage export aan export "$run/average.pt" --data "$start" "${shipping[@]}"
    elif [[ -z $TEXT ]]; then # a teacher's checkpoint is shipped as its students are
        stage export aan export "$run/average.pt" --data "$data" "${shipping[@]}"
    fi
    evaluate "$run" valid "$VALID_SOURCE" "$VALID_REFERENCE"
    evaluate "$run" test "$TEST_SOURCE" "$TEST_REFERENCE"
done

split=valid source=$VALID_SOURCE reference=$VALID_REFERENCE
[[ -z $TEST_SOURCE ]] || split=test source=$TEST_SOURCE reference=$TEST_REFERENCE
stage report "${STEP[@]}" student-report "$WORK" --split "$split" --source "$source" --device "$DEVICE" \
    ${reference:+--reference "$reference"}
