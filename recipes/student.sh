#!/usr/bin/env bash
# From a trained Transformer to a student with a fixed-size state. The teacher translates some text, is converted, and
# learns from its own translations and distributions. The report sets the student's BLEU and speed beside the teacher's.
#
# From a model folder, made by aan import or aan export. Only the mixers are trained:
#   --teacher MODEL           the folder
#   --text FILE               text in the source language
#   --source L --target L     the direction (default: the folder's)
#   --valid P, --test P       report on P.SOURCE; BLEU needs P.TARGET (default: agreement with the teacher)
#   --sentences N             how many to draw from the text (default: enough for the first run's updates)
#
# From a checkpoint. All weights are trained; at base size, add about --updates 25000 --tokens 25000 --batches 8
#   --teacher CHECKPOINT      the Transformer
#   --data DIR                its data folder, made by aan prepare
#
# For both:
#   --mixer M                 projected, ssru, average, average-ffn or decay (default: projected; with --data, ssru)
#   --decoder-layers N        keep only N decoder layers, and so train all weights (default: all layers)
#   --rate R                  the peak learning rate (default: 0.02 of each weight's size for mixers alone; else 2e-4,
#                             and 7e-4 with --data)

# shellcheck source=recipes/lib/small.sh
source "$(dirname "$0")/lib/small.sh"

ALL_STAGES=teacher,distil,prepare,convert,train,average,export,generate,score,report
TEACHER='' TEXT='' DATA='' SOURCE='' TARGET='' VALID='' TEST='' SENTENCES='' MIXER='' DECODER_LAYERS='' RATE='' SYSTEMS=''
OPTIONS="teacher text data source target valid test sentences mixer decoder-layers rate"
parse_options "$@"
[[ -n $TEACHER && -n $TEXT$DATA ]] || die "give --teacher MODEL --text FILE, or --teacher CHECKPOINT --data DIR; see --help"
[[ -z $TEXT || -z $DATA ]] || die "give --text or --data, not both"
WORK=${WORK:-work/student} TEACHER_MODEL=$WORK/teacher/model

# Each sets VALID, TEST, CALIBRATION_TEXT and EXPORT_DATA, and defines the steps that are called below.
if [[ -n $TEXT ]]; then
    # shellcheck source=recipes/lib/student_of_folder.sh
    source "$RECIPES/lib/student_of_folder.sh"
else
    # shellcheck source=recipes/lib/student_of_checkpoint.sh
    source "$RECIPES/lib/student_of_checkpoint.sh"
fi
# shellcheck source=recipes/lib/shipping.sh
source "$RECIPES/lib/shipping.sh"

[[ $MIXER =~ ^(projected|ssru|average|average-ffn|decay)$ ]] ||
    die "--mixer must be projected, ssru, average, average-ffn or decay"
[[ $DECODER_LAYERS =~ ^([1-9][0-9]*)?$ ]] || die "--decoder-layers must be a whole number, at least 1"
[[ $RATE =~ ^[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$ ]] || die "--rate must be a number, such as 0.02 or 7e-4"
CONVERSION=(--aan-mixer "${MIXER%-ffn}" ${DECODER_LAYERS:+--decoder-layers "$DECODER_LAYERS"})
[[ $MIXER != *-ffn ]] || CONVERSION+=(--aan-ffn)
((BATCHES > 1)) || use_one_gpu_by_default
check_plan
((GPUS)) || export CUDA_VISIBLE_DEVICES='' # aan convert would use any that it saw

for_each_student() {
    local action
    for SEED in $SEEDS; do
        choose_run "$MIXER${DECODER_LAYERS:+-$DECODER_LAYERS-layers}"
        for action; do "$action"; done
    done
}

train_student() {
    choose_training
    use_linear_schedule "$RATE"
    train_run
}

# Other nodes wait for node 0 between two trainings, so it does nothing else there.
teach
for_each_student convert_run
for_each_student train_student
for_each_student average_run ship_run
measure_teacher
report_students
