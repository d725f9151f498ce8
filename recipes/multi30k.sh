#!/usr/bin/env bash
# Multi30k English-German (29,000 image captions): the whole pipeline with a tiny model, for a laptop.

# shellcheck source=recipes/lib/small.sh
source "$(dirname "$0")/lib/small.sh"

TASK=multi30k SOURCE=en TARGET=de
parse_options "$@"
WORK=${WORK:-work/multi30k}
VOCAB_SIZE=${VOCAB_SIZE:-4000}
TRAINING=(--share-all-embeddings --dropout 0.1)
use_linear_schedule 3e-3
use_one_gpu_by_default

check_plan
fetch_corpora
prepare_data
run_systems
report
