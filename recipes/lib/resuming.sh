# shellcheck shell=bash
# Decides whether RUN is finished, can go on, or was trained with other settings.
#
# Several nodes decide alike without talking. Each reads the same files, and nothing that node 0 writes by itself
# changes the verdict: only training does, which cannot start until every node has decided.
# shellcheck disable=SC2034  # FINISHED is read by training.sh

has_checkpoints() { compgen -G "$(printf %q "$RUN")/checkpoints/checkpoint*.pt" >/dev/null; }

has_runs() { compgen -G "$(printf %q "$WORK")/*/checkpoints/checkpoint*.pt" >/dev/null; }

# The value that the recipe gave a flag when it last trained RUN.
recorded_value() {
    local file=$RUN/checkpoints/settings.txt
    [[ ! -f $file ]] || awk -v flag="$1" 'before == flag { print; exit } { before = $0 }' "$file"
}

# The words that make a linear schedule last for N updates.
linear_length() { printf '%s\n' --total-num-update "$1" --warmup-updates $(($1 / 10)); }

# guard_run SETTINGS: other hardware, or another --updates, goes on with the same run. Other changes are refused.
guard_run() {
    local file=$RUN/checkpoints/settings.txt settings=$1 planned changes
    [[ -f $file ]] || return 0
    planned=$(recorded_value --total-num-update)
    [[ -z $planned ]] || settings=${settings/"$(linear_length "$UPDATES")"/$(linear_length "$planned")}
    changes=$("${STEP[@]}" settings --against "$file" <<<"$settings")
    [[ -z $changes ]] || die "$RUN was trained with other data or settings:"$'\n'"$changes"$'\n'"To train beside it," \
        "add a new --name (for other data, another --work). To start it again, delete that folder."
}

# stretch_schedule SETTINGS REACHED: a linear schedule follows --updates, so the rest of the run takes the new one.
# A line of rescheduled.txt is such an update, and the length before it. Until a later checkpoint, it can be taken back.
stretch_schedule() {
    local planned file=$RUN/checkpoints/rescheduled.txt
    planned=$(grep -s -m 1 "^$2 " "$file" || recorded_value --total-num-update)
    planned=${planned#* }
    [[ $2 != 0 && -n $planned && $planned != "$UPDATES" && $1 == *"$(linear_length "$UPDATES")"* ]] || return 0
    (($2 < UPDATES)) || die "$RUN has had $2 updates of a schedule of $planned, so it cannot end at $UPDATES." \
        "Give --updates $planned or more, or train beside it with a new --name."
    say "The learning rate of $RUN was to fall to zero at update $planned. From update $2 it follows the schedule for" \
        "$UPDATES updates. For a run that has that schedule from its start, add a new --name."
    ((NODE_RANK > 0)) || printf '%s\n' "$2 $planned" >>"$file"
}

# forget_stretch REACHED: for a run that starts again, or is back at the schedule that it had.
forget_stretch() {
    local file=$RUN/checkpoints/rescheduled.txt
    if (($1 == 0)); then
        rm -f "$file"
    elif grep -qsx "$1 $UPDATES" "$file"; then
        awk -v update="$1" '$1 != update' "$file" >"$file.aan-draft" && mv "$file.aan-draft" "$file"
    fi
}

# Did the last training end for lack of gain, with at least today's patience?
stopped_early() {
    [[ -n $PATIENCE && -f $RUN/train.log ]] || return 1
    local last
    last=$(grep -aE '\| (begin training epoch|early stop since)' "$RUN/train.log" | tail -n 1)
    [[ $last =~ early\ stop.*\ ([0-9]+)\ runs ]] && ((BASH_REMATCH[1] >= PATIENCE))
}

# examine_run: sets FINISHED to why RUN needs no training, if so. On node 0 it also makes the folder ready to resume.
examine_run() {
    local settings reached=0 reader=resume
    FINISHED=''
    ((NODE_RANK == 0)) || reader=reached
    if ((NODE_RANK == 0)) || has_checkpoints; then
        settings=$(run_settings)
    fi
    if has_checkpoints; then
        guard_run "$settings"
        reached=$("${STEP[@]}" "$reader" "$RUN/checkpoints")
    fi
    if ((reached > 0)) && stopped_early; then
        FINISHED="it stopped early, at update $reached; a larger --patience goes on"
        return
    fi
    stretch_schedule "$settings" "$reached"
    ((reached < UPDATES)) || FINISHED="it has had $reached updates"
    mkdir -p "$RUN/checkpoints"
    if ((NODE_RANK == 0)); then
        write_lines "$RUN/checkpoints/settings.txt" "$settings"
        forget_stretch "$reached"
    fi
}
