# shellcheck shell=bash
# student.sh --teacher CHECKPOINT --data DIR: the teacher translates its whole training set, and every weight is tuned.
# shellcheck disable=SC2034,SC2153  # the variables set here are read by the other files, and the reverse

for option in source target valid test sentences; do
    ! given "$option" || die "--$option goes with --text; with --data, the data folder decides"
done
[[ ! -d $TEACHER ]] || die "--teacher $TEACHER is a folder; a model folder goes with --text FILE, and not with --data"
[[ -f $TEACHER || $MODE == print ]] || die "--teacher: there is no file $TEACHER"
[[ ! -L $TEACHER_MODEL ]] || die "$WORK holds students of a model folder; choose another --work"
MIXER=${MIXER:-ssru} RATE=${RATE:-7e-4} ORIGINAL=$DATA SOURCE=SRC TARGET=TGT
if [[ -f $DATA/prepare.json ]]; then
    SOURCE=$("${STEP[@]}" field "$DATA" source_lang)
    TARGET=$("${STEP[@]}" field "$DATA" target_lang)
elif [[ $MODE == run ]]; then
    die "--data $DATA was not made by aan prepare. Make a model folder of the teacher, with its subword model:"$'\n' \
        " $(quoted aan export "$TEACHER" --data "$DATA") --spm FILE -o MODEL    # or --bpe-codes FILE"$'\n'"Then give" \
        "--teacher MODEL --text FILE, with raw text in the source language."
fi
VALID=$ORIGINAL/valid CALIBRATION_TEXT=$WORK/text/train.$SOURCE EXPORT_DATA=$WORK/data DIRECTION=()
[[ $(held_out_sets) != *test ]] || TEST=$ORIGINAL/test

# Nothing is replaced that the recipe did not make, or that a student was trained on.
if [[ $MODE == run ]]; then
    [[ ! $ORIGINAL -ef $WORK/data ]] || die "the student's data would replace --data $ORIGINAL; choose another --work"
    claim distil "$WORK" "$CALIBRATION_TEXT"
    if [[ -s $WORK/teacher/.teacher.done && ! $TEACHER -ef $WORK/teacher/average.pt ]] && has_runs; then
        grep -q "^input .* $(cksum <"$TEACHER")$" "$WORK/teacher/.teacher.done" ||
            die "$WORK holds students of another teacher than $TEACHER; choose another --work"
    fi
fi

do_teacher() { run aan average "$TEACHER" -o "$WORK/teacher/average.pt"; }

do_distil() {
    local text=$ORIGINAL/train.$SOURCE
    export_model "$TEACHER_MODEL" "$WORK/teacher/average.pt" --data "$ORIGINAL"
    run mkdir -p "$WORK/text"
    if [[ -f $ORIGINAL/bpe.codes && $("${STEP[@]}" field "$ORIGINAL" train_tokenized) == true ]]; then
        run_into "$WORK/text/train.$SOURCE" "${STEP[@]}" detokenize "$text" "$SOURCE"
    else
        run cp "$text" "$WORK/text/"
    fi
    run aan translate "$TEACHER_MODEL" -i "$WORK/text/train.$SOURCE" -o "$WORK/text/train.$TARGET" \
        --split none --device "$(all_devices)" --resume
}

teach() {
    stage teacher "$WORK/teacher" "$WORK/teacher/average.pt" "$TEACHER"
    stage distil "$WORK" "$WORK/text/train.$TARGET" "$WORK/teacher/average.pt" "$ORIGINAL/train.$SOURCE"
    CORPORA=(--train "$WORK/text/train" --valid "$VALID" ${TEST:+--test "$TEST"}) PREPARE=(--like "$ORIGINAL")
    [[ ! -f $ORIGINAL/bpe.codes ]] || SCORING=(--tokenized)
    TEXTS=("$WORK/text/train.$SOURCE" "$WORK/text/train.$TARGET")
    prepare_data
    CRITERION=(--criterion aan_distillation --aan-teacher "$WORK/teacher/average.pt" --label-smoothing 0.1)
}

do_convert() { convert_model "$WORK/teacher/average.pt" "${CONVERSION[@]}"; }

convert_run() { stage convert "$RUN" "$RUN/converted.pt" "$WORK/teacher/average.pt"; }

choose_training() {
    MODEL=(FLAGS_PRINTED_BY_CONVERT)
    [[ ! -f $RUN/flags.txt ]] || read -ra MODEL <"$RUN/flags.txt"
    TRAINING=(--finetune-from-model "$RUN/converted.pt" --dropout 0.1)
}

# The teacher is shipped as its students are.
measure_teacher() {
    RUN=$WORK/teacher
    ship_run
}
