# shellcheck shell=bash
# student.sh --teacher MODEL --text FILE: the teacher translates a sample of the text, and only the mixers are trained.
# shellcheck disable=SC2034,SC2153  # the variables set here are read by the other files, and the reverse

PIECES_IN_A_SENTENCE=40 # about, since the draw favours long ones

given updates || UPDATES=2000
given tokens || TOKENS=1024
given save-every || SAVE_EVERY=100
MIXER=${MIXER:-projected} DIRECTION=(${SOURCE:+-s "$SOURCE"} ${TARGET:+-t "$TARGET"})
CALIBRATION_TEXT=$WORK/text/train.source EXPORT_DATA=$TEACHER_MODEL
if [[ -z $DECODER_LAYERS ]]; then
    RATE=${RATE:-0.02} OPTIMIZER=(--optimizer aan_soap --fp16-no-flatten-grads --aan-freeze)
else # the layers that stay must take over the work of the others
    RATE=${RATE:-2e-4}
fi

# The teacher's weights and dictionaries decide what a stage makes. A new selector does not.
TEACHER_FILES=("$TEACHER_MODEL"/{weights.safetensors,dict.source.txt,dict.target.txt})
TEXTS=("$WORK"/text/{train,valid}.{source,target})
ORIGIN=$WORK/text/origin.txt # what those were made from. Its first line is --sentences

# More --updates go over the same sentences again, since other data would make it another run.
[[ -n $SENTENCES || ! -f $ORIGIN ]] || SENTENCES=$(head -n 1 "$ORIGIN")
SENTENCES=${SENTENCES:-$((UPDATES * TOKENS / PIECES_IN_A_SENTENCE + 300))}
[[ $SENTENCES =~ ^[1-9][0-9]*$ ]] || die "--sentences must be a whole number, at least 1"
((${#DIRECTION[@]} != 2)) || die "give both --source and --target, or neither"
[[ $COMPILE == no ]] || die "--compile does not apply to a model folder's student"
[[ -z $MAX_LENGTH$MAX_RATIO ]] || die "--max-length and --max-ratio clean pairs, so go with --data and not with --text"

of_teacher() { "${STEP[@]}" field "$TEACHER" "$1"; }

check_teacher() {
    [[ ! -f $TEACHER ]] || die "--teacher $TEACHER is a file; --text needs a model folder, which aan export makes from it"
    [[ -f $TEACHER/config.json ]] || die "--teacher: $TEACHER is not a model folder; aan import or aan export makes one"
    [[ -f $TEXT ]] || die "--text: there is no file $TEXT"
    [[ $(of_teacher model.mixer) == attention ]] || die "--teacher $TEACHER is already an AAN model"
    [[ ! $DECODER_LAYERS =~ ^[0-9]+$ ]] || ((DECODER_LAYERS <= $(of_teacher model.decoder.layers))) ||
        die "--decoder-layers $DECODER_LAYERS is more than the teacher has"
    if [[ $(of_teacher model.fits_fp16 2>/dev/null) == false ]]; then # format 1 does not say
        [[ $PRECISION != fp16 ]] || die "$TEACHER overflows fp16; give --precision bf16 or fp32"
        FITS_FP16=no
    fi
}

describe_text() {
    printf '%s\n' "$SENTENCES" "sentences of the text with checksum $(cksum <"$TEXT"), from $SOURCE to $TARGET"
}

# Nothing is replaced that the recipe did not make, or that a student was trained on.
check_work() {
    local file cure="choose another --work"
    [[ ! $WORK/teacher -ef $TEACHER ]] || die "the recipe would write into the teacher's own folder, $WORK/teacher; $cure"
    [[ ! -e $TEACHER_MODEL || -L $TEACHER_MODEL ]] || die "$WORK holds students of a checkpoint; $cure"
    [[ ! -e $TEACHER_MODEL || $TEACHER_MODEL -ef $TEACHER ]] ||
        die "$WORK holds students of $(readlink "$TEACHER_MODEL"); $cure"
    for file in "${TEXTS[@]}" "$WORK"/text/{train,valid}.target.partial{,.json}; do
        [[ ! -e $file || (-f $ORIGIN && ! $file -ef $TEXT) ]] || die "the recipe would replace $file; $cure"
    done
    [[ ! -e $ORIGIN ]] || grep -qs '^sentences of the text with checksum ' "$ORIGIN" ||
        die "the recipe would replace $ORIGIN; $cure"
    [[ ! -f $ORIGIN ]] || ! has_runs || [[ $(<"$ORIGIN") == "$(describe_text)" ]] ||
        die "the students in $WORK learnt from $(paste -sd ' ' "$ORIGIN"). For another text, number or direction, $cure"
}

if [[ $MODE == run ]]; then
    check_teacher
    SOURCE=${SOURCE:-$(of_teacher source_lang)} TARGET=${TARGET:-$(of_teacher target_lang)}
fi
SOURCE=${SOURCE:-source} TARGET=${TARGET:-target}
if [[ $MODE == run ]]; then
    check_work
    for prefix in ${VALID:+"$VALID"} ${TEST:+"$TEST"}; do
        [[ -f $prefix.$SOURCE ]] || die "--valid and --test name a prefix, but there is no $prefix.$SOURCE"
    done
fi

do_teacher() {
    [[ $TEACHER == /* ]] || TEACHER=$PWD/$TEACHER
    [[ $TEACHER_MODEL -ef $TEACHER ]] || run ln -sfn "$TEACHER" "$TEACHER_MODEL"
}

do_prepare() {
    if [[ $MODE == run ]]; then
        mkdir -p "$WORK/text"
        write_lines "$ORIGIN" "$(describe_text)"
        rm -f "$WORK"/text/{train,valid}.target.partial{,.json} # translations of an earlier draw cannot be resumed
    fi
    run "${STEP[@]}" sample "$TEACHER_MODEL" "$TEXT" "${DIRECTION[@]}" --sentences "$SENTENCES" -o "$WORK/text"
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
    if [[ $MODE == print || ! -f $WORK/text/train.target ]] || ! has_runs; then
        stage prepare "$WORK" "$WORK/text/train.source" "$TEXT" "${TEACHER_FILES[@]}"
        stage distil "$WORK" "$WORK/text/train.target" "$WORK"/text/{train,valid}.source "${TEACHER_FILES[@]}"
    fi
    TRAIN_DATA=$WORK/text TRAIN_INPUTS=("${TEXTS[@]}" "${TEACHER_FILES[@]}") EVAL_BLEU=no
    TRAIN_TASK=(--task aan_folder --aan-folder "$TEACHER_MODEL" "${DIRECTION[@]}")
    MODEL=(--arch transformer_aan_folder "${CONVERSION[@]}")
    CRITERION=(--criterion aan_distillation --aan-teacher-share 1)
}

do_convert() { convert_model "$TEACHER_MODEL" "${DIRECTION[@]}" "${CONVERSION[@]}" --fit "$WORK/text"; }

convert_run() { stage convert "$RUN" "$RUN/converted.pt" "${TRAIN_INPUTS[@]}"; }

choose_training() {
    # Rounding a batch down to a multiple of 8 sentences would halve some of these small ones.
    TRAINING=(--finetune-from-model "$RUN/converted.pt" --required-batch-size-multiple 1)
}

measure_teacher() {
    RUN=$WORK/teacher
    if [[ -f $TEACHER_MODEL/screen.safetensors || $MODE == print ]]; then
        measure_run
    else
        ! wanted generate || say "$TEACHER has no selector, so its --fast is not timed; make it with --calibrate for that"
        TIMES_FAST='' measure_run
    fi
}
