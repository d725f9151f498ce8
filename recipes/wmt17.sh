#!/usr/bin/env bash
# WMT17 news: WMT's raw text and 32k sentencepiece pieces, with the AAN authors' training settings.
#
#   --pair SRC-TGT      English to or from cs, de, fi, lv, ru or tr, such as en-tr or fi-en (default: en-de)

# shellcheck source=recipes/lib/wmt.sh
source "$(dirname "$0")/lib/wmt.sh"

TASK=wmt17 PAIR=en-de OPTIONS=pair
parse_options "$@"
[[ $PAIR =~ ^(en-(cs|de|fi|lv|ru|tr)|(cs|de|fi|lv|ru|tr)-en)$ ]] ||
    die "--pair must be English to or from cs, de, fi, lv, ru or tr, such as en-tr"
SOURCE=${PAIR%-*} TARGET=${PAIR#*-}
WORK=${WORK:-work/wmt17-$PAIR-$SIZE}
VOCAB_SIZE=${VOCAB_SIZE:-32000}
use_authors_settings --share-all-embeddings

check_plan
fetch_corpora
prepare_data
run_systems
report
