# shellcheck shell=bash
# From the tables in ../corpora to a data folder. Needs TASK, SOURCE and TARGET.
# shellcheck disable=SC2034  # the variables set here are read by training.sh

# The rows of corpora.txt for this task, once for each side: SPLIT NAME FORM LANG ARCHIVE MEMBER
corpus_rows() {
    local other=$SOURCE
    [[ $other != en ]] || other=$TARGET
    awk -v task="$TASK" -v x="$other" -v s="$SOURCE" -v t="$TARGET" '
        !/^#/ && index("," $1 ",", "," task ",") && index("," $2 ",", "," x ",") {
            for (side = 0; side < 2; side++) {
                row = $3 " " $4 " " $5 " {l} " $6 " " $7
                gsub(/[{]x[}]/, x, row); gsub(/[{]s[}]/, s, row); gsub(/[{]t[}]/, t, row)
                gsub(/[{]l[}]/, side ? t : s, row); gsub(/[{]role[}]/, side ? "ref" : "src", row)
                print row
            }
        }' "$RECIPES/corpora/corpora.txt"
}

# The rows of archives.txt that match a pattern: FILE HOW CHECKSUM ADDRESS
archive_rows() {
    local file rest
    while read -r file rest; do
        # shellcheck disable=SC2053  # $1 is a pattern
        [[ $file != $1 ]] || printf '%s %s\n' "$file" "$rest"
    done <"$ARCHIVES" | grep . || die "$ARCHIVES has no row for $1"
}

needed_archives() {
    local pattern
    corpus_rows | cut -d ' ' -f 5 | sort -u | while read -r pattern; do archive_rows "$pattern"; done
}

# Where an archive is read from. A local mirror is read in place, and may hold a .gz file unpacked.
archive_path() {
    local path name=${1##*/}
    if [[ -n $MIRROR && $MIRROR != *://* ]]; then
        for path in "$MIRROR/$1" "$MIRROR/$name" "$MIRROR/${name%.gz}"; do
            [[ ! -f $path ]] || { printf %s "$path" && return; }
        done
    fi
    printf %s "$DOWNLOADS/$1"
}

matches() { [[ $2 == - ]] || "${STEP[@]}" verify "$1" "$2"; }

# download PATH CHECKSUM URL: goes on from a partial file, and starts afresh once if the result is corrupt.
download() {
    local fetch=(curl --fail --location --retry 3 --continue-at - --create-dirs --output "$1.partial" "$3") status _
    [[ $MODE == run ]] || { run "${fetch[@]}" && return; }
    # While this mark exists, the partial file is the recipe's own.
    [[ -f $1.aan-download ]] || "${STEP[@]}" keep file "$1.partial"
    mkdir -p "${1%/*}" && : >"$1.aan-download"
    for _ in 1 2; do
        status=0
        run "${fetch[@]}" || status=$?
        if [[ -f $1.partial && ($status == 0 || $2 != -) ]] && matches "$1.partial" "$2"; then
            "${STEP[@]}" keep file "$1"
            mv "$1.partial" "$1"
            rm "$1.aan-download"
            return
        fi
        # 33 and 36: the server cannot resume.
        [[ $status =~ ^(0|33|36)$ ]] || die "could not download $3; run again to resume, or use --mirror"
        say "$1.partial does not match its checksum or cannot be resumed; removing it"
        rm -f "$1.partial"
    done
    die "$3 is corrupt or has changed: it does not match the checksum $2"
}

do_download() {
    local rows file how checksum address path missing=''
    rows=$(needed_archives)
    while read -r file how checksum address; do
        path=$(archive_path "$file")
        [[ $how != manual || $MIRROR == *://* || (-f $path && $MODE == run) ]] ||
            missing+=$'\n'"# get ${file##*/} from $address and put it at $path"
    done <<<"$rows"
    [[ -z $missing || $MODE != run ]] || die "some corpora need a manual download:$missing"
    [[ -z $missing ]] || printf '%s\n' "${missing:1}"

    while read -r file how checksum address; do
        path=$(archive_path "$file")
        [[ $MIRROR != *://* ]] || address=${MIRROR%/}/$file how=get
        if [[ $MODE == describe ]]; then
            printf '%s %s\n' "$path" "$checksum"
        elif [[ ${path##*/} != "${file##*/}" ]]; then
            say "$path is unpacked, so it cannot be checked against the checksum of $file"
        elif [[ -f $path && $path != "$DOWNLOADS/$file" ]]; then
            [[ $MODE == print ]] || matches "$path" "$checksum" || die "$path does not match the checksum $checksum"
        elif [[ $how == get ]] && ! { [[ -f $path && $MODE == run ]] && matches "$path" "$checksum"; }; then
            [[ -z $MIRROR || $MIRROR == *://* || $MODE == print ]] || die "--mirror $MIRROR has no $file"
            download "$path" "$checksum" "$address"
        fi
    done <<<"$rows"
    unpack_corpora
}

unpack_corpora() {
    local name form lang pattern member file paths _
    while read -r _ name form lang pattern member; do
        paths=()
        while read -r file _; do paths+=("$(archive_path "$file")"); done < <(archive_rows "$pattern")
        run "${STEP[@]}" unpack "$form" "$lang" "$WORK/text/$name" "$member" "${paths[@]}"
    done < <(corpus_rows)
}

# Downloads the task's corpora, and sets CORPORA to the flags that name them for `aan prepare`.
fetch_corpora() {
    local split name _
    [[ -f $ARCHIVES ]] || die "--archives: there is no file $ARCHIVES"
    stage download "$WORK" "$WORK/text"
    CORPORA=() TEXTS=()
    while read -r split name _; do
        CORPORA+=("--$split" "$WORK/text/$name")
        TEXTS+=("$WORK/text/$name".*)
    done < <(corpus_rows | cut -d ' ' -f 1,2 | uniq)
}

# A checkpoint is useless without its subwords and dictionaries, so each run of the data gets a copy in RUN/data.
keep_vocabulary() {
    local record file
    for record in "$WORK"/*/checkpoints/settings.txt; do
        [[ -f $record && -f $DATA/dict.$TARGET.txt && $(<"$record") == "$(checksums "$DATA"/dict.*)"* ]] || continue
        mkdir -p "${record%/*/*}/data"
        for file in "$DATA"/{dict.*,spm.model,bpe.codes}; do
            [[ ! -f $file ]] || cp "$file" "${record%/*/*}/data"
        done
    done
}

do_prepare() {
    [[ $MODE != run ]] || keep_vocabulary
    run aan prepare -s "$SOURCE" -t "$TARGET" "${CORPORA[@]}" "${PREPARE[@]}" \
        ${MAX_LENGTH:+--max-length "$MAX_LENGTH"} ${MAX_RATIO:+--max-ratio "$MAX_RATIO"} \
        ${VOCAB_SIZE:+--vocab-size "$VOCAB_SIZE"} -o "$DATA"
}

# Makes the data folder from CORPORA and PREPARE (flags) and TEXTS (the files), and points training at it.
prepare_data() {
    DATA=$WORK/data
    if [[ $LIKE -ef $DATA ]]; then
        keep_checkpoints_data
    else
        stage prepare "$WORK" "$DATA" "${TEXTS[@]}"
    fi
    TRAIN_DATA=$DATA TRAIN_TASK=(--task aan_translation -s "$SOURCE" -t "$TARGET")
    TRAIN_INPUTS=("$DATA"/dict.* "$DATA"/train.*.bin ${FINETUNE_FROM:+"$FINETUNE_FROM"})
}
