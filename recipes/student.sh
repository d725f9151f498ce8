#!/usr/bin/env bash
# From a trained Transformer to a fast student. The teacher translates the training set (sequence-level distillation),
# is converted, and is fine-tuned on its own translations and distributions. The report sets BLEU against speed.
#
#   --teacher CHECKPOINT      the Transformer
#   --data DIR                its data folder, made by aan prepare
#   --mixer M                 ssru, average, average-ffn or decay (default: ssru)
#   --decoder-layers N        keep only N decoder layers (default: all)
#   --rate R                  the peak learning rate (default: 7e-4)
#
# For a base-size teacher, add something like --updates 25000 --tokens 25000 --batches 8

# shellcheck source=recipes/lib/small.sh
source "$(dirname "$0")/lib/small.sh"

ALL_STAGES=teacher,distil,prepare,convert,train,average,generate,score,export,report
TEACHER='' DATA='' MIXER=ssru DECODER_LAYERS='' RATE=7e-4 SYSTEMS='' OPTIONS="teacher data mixer decoder-layers rate"
parse_options "$@"
[[ -n $TEACHER && -n $DATA ]] || die "give --teacher and --data; see --help"
[[ $MIXER =~ ^(ssru|average|average-ffn|decay)$ ]] || die "--mixer must be ssru, average, average-ffn or decay"
WORK=${WORK:-work/student} ORIGINAL=$DATA SOURCE=SRC TARGET=TGT
if [[ -f $DATA/prepare.json ]]; then
    SOURCE=$("${STEP[@]}" field "$DATA" source_lang)
    TARGET=$("${STEP[@]}" field "$DATA" target_lang)
elif [[ $MODE == run ]]; then
    die "--data $DATA was not made by aan prepare; for another data folder, run aan prepare --like $DATA"
fi
[[ -f $TEACHER || $MODE == print ]] || die "--teacher: there is no file $TEACHER"
((BATCHES > 1)) || use_one_gpu_by_default
check_plan

do_teacher() { run aan average "$TEACHER" -o "$WORK/teacher/average.pt"; }

do_distil() {
    local devices=cpu text=$ORIGINAL/train.$SOURCE
    ((GPUS == 0)) || devices=$(seq -s , -f cuda:%g 0 $((GPUS - 1)))
    [[ $MODE != describe ]] || devices=any
    run aan export "$WORK/teacher/average.pt" --data "$ORIGINAL" -o "$WORK/teacher/model"
    run mkdir -p "$WORK/text"
    if [[ -f $ORIGINAL/bpe.codes && $("${STEP[@]}" field "$ORIGINAL" train_tokenized) == true ]]; then
        run_into "$WORK/text/train.$SOURCE" "${STEP[@]}" detokenize "$text" "$SOURCE"
    else
        run cp "$text" "$WORK/text/"
    fi
    run aan translate "$WORK/teacher/model" -i "$WORK/text/train.$SOURCE" -o "$WORK/text/train.$TARGET" \
        --split none --device "${devices%,}" --resume
}

do_convert() {
    local flags=(--aan-mixer "${MIXER%-ffn}" ${DECODER_LAYERS:+--decoder-layers "$DECODER_LAYERS"})
    [[ $MIXER != *-ffn ]] || flags+=(--aan-ffn)
    run_into "$RUN/flags.txt" aan convert "$WORK/teacher/average.pt" "${flags[@]}" -o "$RUN/converted.pt"
}

stage teacher "$WORK/teacher" "$WORK/teacher/average.pt" "$TEACHER"
stage distil "$WORK" "$WORK/text/train.$TARGET" "$WORK/teacher/average.pt" "$ORIGINAL/train.$SOURCE"

CORPORA=(--train "$WORK/text/train" --valid "$ORIGINAL/valid") PREPARE=(--like "$ORIGINAL")
[[ $(held_out_sets) != *test ]] || CORPORA+=(--test "$ORIGINAL/test")
[[ ! -f $ORIGINAL/bpe.codes ]] || SCORING=(--tokenized)
TEXTS=("$WORK/text/train.$SOURCE" "$WORK/text/train.$TARGET")
prepare_data

CRITERION=(--criterion aan_distillation --aan-teacher "$WORK/teacher/average.pt" --label-smoothing 0.1)
for SEED in $SEEDS; do
    choose_run "$MIXER${DECODER_LAYERS:+-$DECODER_LAYERS-layers}"
    stage convert "$RUN" "$RUN/converted.pt" "$WORK/teacher/average.pt"
    MODEL=(FLAGS_PRINTED_BY_CONVERT)
    [[ ! -f $RUN/flags.txt ]] || read -ra MODEL <"$RUN/flags.txt"
    TRAINING=(--finetune-from-model "$RUN/converted.pt" --dropout 0.1)
    use_linear_schedule "$RATE"
    train_run
    average_run
    evaluate_run
done

RUN=$WORK/teacher
evaluate_run
report
