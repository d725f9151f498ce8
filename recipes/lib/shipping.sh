# shellcheck shell=bash
# How student.sh ends: it exports the model that one would ship, and measures that model and not its checkpoint.

TIMES_FAST=yes

# For aan translate. A stage's stamp does not depend on them.
all_devices() {
    local devices=cpu
    ((GPUS == 0)) || devices=$(seq -s , -f cuda:%g 0 $((GPUS - 1)))
    [[ $MODE != describe ]] || devices=any
    printf %s "${devices%,}"
}

# Has the text surely the 200 different lines and 5,000 characters that --calibrate needs?
can_calibrate() {
    [[ $MODE == print ]] || awk 'NF && !seen[$0]++ { lines++; size += length } lines >= 200 && size >= 20000 { exit }
        END { exit !(lines >= 200 && size >= 20000) }' "$CALIBRATION_TEXT"
}

do_export() {
    local calibration=(--calibrate "$CALIBRATION_TEXT")
    [[ $AAN_KERNELS != triton ]] || local -x AAN_KERNELS=auto # calibration runs on the CPU
    if ! can_calibrate; then
        calibration=()
        [[ $MODE != run ]] || say "$CALIBRATION_TEXT is too short to calibrate on, so --fast will have no selector"
    fi
    export_model "$RUN/model" "$RUN/average.pt" --data "$EXPORT_DATA" --weights int8 "${calibration[@]}"
}

# choose_split valid|test: sets SPLIT, and its files INPUT and REFERENCE, either of which may be empty.
choose_split() {
    local prefix=$TEST
    [[ $1 == test ]] || prefix=$VALID
    SPLIT=$1 INPUT=${prefix:+$prefix.$SOURCE} REFERENCE=${prefix:+$prefix.$TARGET}
    [[ -f $REFERENCE || $MODE == print ]] || REFERENCE=''
    [[ $1 == test || -n $VALID$TEST ]] || INPUT=$WORK/text/valid.source
}

do_generate() {
    local device flags=(-o "$RUN/$PART")
    device=$(all_devices)
    [[ $PART != *.fast ]] || flags+=(--fast)
    run "${STEP[@]}" measure "$RUN/model" "$INPUT" "${DIRECTION[@]}" --device "${device%%,*}" "${flags[@]}"
}

do_score() { run_into "$RUN/$SPLIT.json" aan score "$RUN/$SPLIT.txt" "$REFERENCE" --lang "$TARGET" --json; }

measure_run() {
    local split PART
    for split in valid test; do
        choose_split "$split"
        [[ -n $INPUT ]] || continue
        for PART in "$SPLIT" ${TIMES_FAST:+"$SPLIT.fast"}; do
            stage generate "$RUN" "$RUN/$PART.speed.json" "$RUN/model/config.json" "$INPUT"
        done
        [[ -z $REFERENCE ]] || PART=$SPLIT stage score "$RUN" "$RUN/$SPLIT.json" "$RUN/$SPLIT.txt" "$REFERENCE"
    done
}

ship_run() {
    local STAGES=$STAGES
    ! wanted generate || STAGES+=${STAGES:+,export} # what is decoded is the model folder
    stage export "$RUN" "$RUN/model" "$RUN/average.pt" "$CALIBRATION_TEXT"
    measure_run
}

report_students() {
    wanted report || return 0
    if [[ -n $TEST ]]; then choose_split test; else choose_split valid; fi
    run "${STEP[@]}" student-report "$WORK" --split "$SPLIT" --source "$INPUT" --device "$(timing_device)" \
        ${REFERENCE:+--reference "$REFERENCE"}
}
