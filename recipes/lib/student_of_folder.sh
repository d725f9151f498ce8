# shellcheck shell=bash
# student.sh --teacher MODEL --text FILE: the teacher translates a sample of the text, and only the mixers are trained.
# shellcheck disable=SC2034,SC2153  # the variables set here are read by the other files, and the reverse

PIECES_IN_A_SENTENCE=40 # about, since the draw favours long ones

given updates || UPDATES=2000
given tokens || TOKENS=1024
given save-every || SAVE_EVERY=100
MIXER=${MIXER:-projected} RATE=${RATE:-0.03}
DIRECTION=(${SOURCE:+-s "$SOURCE"} ${TARGET:+-t "$TARGET"})
CALIBRATION_TEXT=$WORK/text/train.source EXPORT_DATA=$TEACHER_MODEL

# More --updates go over the same sentences again, since other data would make it another run.
[[ -n $SENTENCES || ! -f $WORK/text/sentences.txt ]] || SENTENCES=$(<"$WORK/text/sentences.txt")
SENTENCES=${SENTENCES:-$((UPDATES * TOKENS / PIECES_IN_A_SENTENCE + 300))}
[[ $SENTENCES =~ ^[1-9][0-9]*$ ]] || die "--sentences must be a whole number, at least 1"

if [[ $MODE == run ]]; then
    [[ ! -f $TEACHER ]] || die "--teacher $TEACHER is a file; --text needs a model folder, which aan export makes from it"
    [[ -f $TEACHER/config.json ]] || die "--teacher: $TEACHER is not a model folder; aan import or aan export makes one"
    [[ -f $TEXT ]] || die "--text: there is no file $TEXT"
    [[ ! -e $TEACHER_MODEL || -L $TEACHER_MODEL ]] || die "$WORK holds students of a checkpoint; choose another --work"
    [[ ! -e $TEACHER_MODEL || $TEACHER_MODEL -ef $TEACHER ]] ||
        die "$WORK holds students of $(readlink "$TEACHER_MODEL"); choose another --work"
    [[ $("${STEP[@]}" field "$TEACHER" model.mixer) == attention ]] || die "--teacher $TEACHER is already an AAN model"
    SOURCE=${SOURCE:-$("${STEP[@]}" field "$TEACHER" source_lang)}
    TARGET=${TARGET:-$("${STEP[@]}" field "$TEACHER" target_lang)}
fi
SOURCE=${SOURCE:-source} TARGET=${TARGET:-target}
for prefix in ${VALID:+"$VALID"} ${TEST:+"$TEST"}; do
    [[ -f $prefix.$SOURCE || $MODE == print ]] || die "--valid and --test name a prefix, but there is no $prefix.$SOURCE"
done

# The teacher's weights and dictionaries decide what a stage makes. A new screen does not.
TEACHER_FILES=("$TEACHER_MODEL"/{weights.safetensors,dict.source.txt,dict.target.txt})
TEXTS=("$WORK"/text/{train,valid}.{source,target})

do_teacher() {
    [[ $TEACHER == /* ]] || TEACHER=$PWD/$TEACHER
    [[ $TEACHER_MODEL -ef $TEACHER ]] || run ln -sfn "$TEACHER" "$TEACHER_MODEL"
}

do_prepare() {
    run "${STEP[@]}" sample "$TEACHER_MODEL" "$TEXT" "${DIRECTION[@]}" --sentences "$SENTENCES" -o "$WORK/text"
    [[ $MODE != run ]] || write_lines "$WORK/text/sentences.txt" "$SENTENCES"
}

# The student learns the teacher's distributions, so the text only has to be like its own. A greedy search will do.
do_distil() {
    local split
    for split in valid train; do
        run aan translate "$TEACHER_MODEL" "${DIRECTION[@]}" -i "$WORK/text/$split.source" -o "$WORK/text/$split.target" \
            --beam 1 --fast --split none --device "$(all_devices)" --resume
    done
}

teach() {
    if wanted teacher; then
        [[ $MODE != run ]] || mkdir -p "$WORK/teacher"
        do_teacher
    fi
    stage prepare "$WORK" "$WORK/text/train.source" "$TEXT" "${TEACHER_FILES[@]}"
    stage distil "$WORK" "$WORK/text/train.target" "$WORK"/text/{train,valid}.source "${TEACHER_FILES[@]}"
    TRAIN_DATA=$WORK/text TRAIN_INPUTS=("${TEXTS[@]}" "${TEACHER_FILES[@]}") EVAL_BLEU=no
    TRAIN_TASK=(--task aan_folder --aan-folder "$TEACHER_MODEL" "${DIRECTION[@]}")
    MODEL=(--arch transformer_aan_folder "${CONVERSION[@]}")
    CRITERION=(--criterion aan_distillation --aan-teacher-share 1)
    OPTIMIZER=(--optimizer aan_soap --fp16-no-flatten-grads)
}

do_convert() {
    run_into "$RUN/flags.txt" aan convert "$TEACHER_MODEL" "${DIRECTION[@]}" "${CONVERSION[@]}" --fit "$WORK/text" \
        -o "$RUN/converted.pt"
}

convert_run() {
    stage convert "$RUN" "$RUN/converted.pt" "${TRAIN_INPUTS[@]}"
    # Rounding a batch down to a multiple of 8 sentences would halve some of these small ones.
    TRAINING=(--finetune-from-model "$RUN/converted.pt" --aan-freeze --required-batch-size-multiple 1)
}

measure_teacher() {
    RUN=$WORK/teacher
    if [[ -f $TEACHER_MODEL/screen.safetensors || $MODE == print ]]; then
        measure_run
    else
        ! wanted generate || say "$TEACHER has no screen, so its --fast is not timed; make it with --calibrate for that"
        TIMES_FAST='' measure_run
    fi
}
