#!/usr/bin/env bash
# WMT14 English-French: WMT's raw text and 32k sentencepiece pieces, with the AAN authors' training settings.

# shellcheck source=recipes/lib/wmt.sh
source "$(dirname "$0")/lib/wmt.sh"

TASK=wmt14 SOURCE=en TARGET=fr
parse_options "$@"
WORK=${WORK:-work/wmt14-en-fr-$SIZE}
VOCAB_SIZE=${VOCAB_SIZE:-32000}
use_authors_settings --share-all-embeddings
[[ $SIZE != big ]] || PUBLISHED=(transformer=41.8) # Vaswani et al. (2017)

check_plan
fetch_corpora
prepare_data
run_systems
report
