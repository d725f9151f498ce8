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

# shellcheck source=recipes/lib/small.sh
source "$(dirname "$0")/lib/small.sh"

SOURCE='' TARGET='' TRAIN=() VALID=() TEST=() ENCODING=''
REPEATABLE="train valid test" OPTIONS="source target encoding $REPEATABLE"
parse_options "$@"
[[ -n $SOURCE && -n $TARGET && -n ${TRAIN[*]} && -n ${VALID[*]} ]] ||
    die "give --source, --target, --train and --valid; see --help"
WORK=${WORK:-work/$(basename "${TRAIN[0]}")-$SOURCE-$TARGET}
CORPORA=(--train "${TRAIN[@]}" --valid "${VALID[@]}" ${TEST[0]:+--test} "${TEST[@]}")
PREPARE=(${ENCODING:+--encoding "$ENCODING"})
for prefix in "${TRAIN[@]}" "${VALID[@]}" "${TEST[@]}"; do
    for file in "$prefix"{,.tsv*,{,-src}."$SOURCE"*,{,-ref}."$TARGET"*}; do
        [[ ! -f $file ]] || TEXTS+=("$file")
    done
done

TRAINING=(--share-all-embeddings)
case $SIZE in
    tiny) use_linear_schedule 3e-3 ;;
    big) use_linear_schedule 5e-4 ;;
    *) use_linear_schedule 7e-4 ;;
esac
((BATCHES > 1)) || use_one_gpu_by_default

check_plan
prepare_data
run_systems
report
