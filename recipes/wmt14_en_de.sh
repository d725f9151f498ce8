#!/usr/bin/env bash
# WMT14 English-German, as in the AAN paper. With no options it trains the paper's AAN; --systems all gives its table.
#
#   --setting paper     Stanford's tokenised files, 32k BPE merges, the 2,737-line test set (default)
#   --setting modern    WMT's raw text, 32k sentencepiece pieces, sacreBLEU on all 3,003 lines

# shellcheck source=recipes/lib/wmt.sh
source "$(dirname "$0")/lib/wmt.sh"

SOURCE=en TARGET=de SETTING=paper OPTIONS=setting
parse_options "$@"
WORK=${WORK:-work/wmt14-en-de-$SETTING-$SIZE}
VOCAB_SIZE=${VOCAB_SIZE:-32000}

case $SETTING in
    paper)
        TASK=wmt14-paper
        PREPARE=(--subwords bpe --train-tokenized --separate-vocabularies)
        if [[ -z $MAX_RATIO && -s $WORK/.prepare.done ]] && has_runs && ! grep -q -e --max-ratio "$WORK/.prepare.done"; then
            say "The runs in $WORK keep their data, cleaned with --max-ratio 3. For the paper's, choose another --work."
        else
            MAX_RATIO=${MAX_RATIO:-inf} # the authors limit only the length
        fi
        SCORING=(--tokenized)
        use_authors_settings --share-decoder-input-output-embed
        [[ $SIZE != base ]] || PUBLISHED=(aan=26.31 aan-no-ffn=26.05 aan-no-gate=25.91)
        ;;
    modern)
        TASK=wmt14
        use_authors_settings --share-all-embeddings
        ;;
    *) die "--setting must be paper or modern" ;;
esac
[[ $SIZE != big ]] || PUBLISHED=(transformer=28.4) # Vaswani et al. (2017)

check_plan
fetch_corpora
prepare_data
run_systems
report
