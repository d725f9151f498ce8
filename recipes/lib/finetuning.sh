# shellcheck shell=bash
# --finetune-from: the checkpoint takes the place of the recipe's architecture, subwords and dictionaries.
# shellcheck disable=SC2034,SC2153  # the variables set here are read by the other files, and the reverse

FINETUNING_RATE=2e-4 # the recipes' own rates are for random weights of one size

# Sets SYSTEMS, MODEL and LIKE from the checkpoint, and fits the recipe's flags to them.
plan_finetuning() {
    local name found word flags=()
    for name in systems size vocab-size; do
        ! given "$name" || die "--finetune-from takes the architecture and subwords from the checkpoint; leave out --$name"
    done
    if [[ $MODE == print && ! -f $FINETUNE_FROM ]]; then
        found=${LIKE:-ITS_DATA_FOLDER}$'\nITS_SYSTEM\nITS_FLAGS'
    else
        found=$("${STEP[@]}" origin "$FINETUNE_FROM" -s "$SOURCE" -t "$TARGET" ${LIKE:+--data "$LIKE"})
    fi
    { read -r LIKE && read -r SYSTEMS && read -ra MODEL; } <<<"$found"
    NAME=${NAME:-tuned}

    for word in "${TRAINING[@]}"; do [[ $word == --share-* ]] || flags+=("$word"); done
    TRAINING=("${flags[@]}" --finetune-from-model "$FINETUNE_FROM" --lr "$FINETUNING_RATE")
    SCORING=()
    [[ ! -f $LIKE/bpe.codes ]] || SCORING=(--tokenized)
    VOCAB_SIZE='' flags=()
    for word in "${PREPARE[@]}"; do among "$word" "--subwords bpe --separate-vocabularies" || flags+=("$word"); done
    PREPARE=("${flags[@]}" --like "$LIKE")
}

# The checkpoint's own data folder can be trained on as it is, but must not be written over.
keep_checkpoints_data() {
    [[ $MODE == run ]] && wanted prepare || return 0
    [[ $(read_stamp "$WORK/.prepare.done") == "$(checksums "${TEXTS[@]}")"$'\n'aan\ prepare* ]] ||
        die "$DATA is the data of $FINETUNE_FROM, and other text would replace it; choose another --work"
    local name variable
    for name in $CLEANING; do
        variable=$(tr 'a-z-' 'A-Z_' <<<"$name")
        ! given "$name" || grep -qF -e "--$name ${!variable} " "$WORK/.prepare.done" ||
            die "$DATA is the data of $FINETUNE_FROM, and other cleaning would replace it; choose another --work"
    done
}

# fairseq's own flag loads the weights whatever the dictionaries, and would train on scrambled words.
check_fairseqs_finetuning() {
    local checkpoint
    checkpoint=$(extra_value --finetune-from-model)
    [[ -n $checkpoint && $MODE == run ]] && wanted train && ((NODE_RANK == 0)) || return 0
    "${STEP[@]}" origin "$checkpoint" -s "$SOURCE" -t "$TARGET" --data "$DATA" --dictionaries-only ||
        die "give the recipe --finetune-from $checkpoint, before any --, and it prepares the text to fit"
}
