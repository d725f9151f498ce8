# shellcheck shell=bash
# The AAN authors' settings, which the WMT recipes share.
# shellcheck disable=SC2034  # the variables set here are read by the other files

# shellcheck source=recipes/lib/pipeline.sh
source "$(dirname "${BASH_SOURCE[0]}")/pipeline.sh"

SIZE=base UPDATES=100000 TOKENS=25000 BATCHES=8 SAVE_EVERY=1500 AVERAGE=5

# use_authors_settings EMBEDDING_FLAG
use_authors_settings() {
    # The Noam schedule peaks at (width x warm-up)^-0.5.
    local rate=6.9877e-4
    [[ $SIZE != big ]] || rate=4.9411e-4
    TRAINING=("$1" --adam-eps 1e-9 --lr "$rate" --lr-scheduler inverse_sqrt --warmup-updates 4000)
    SEARCH=(--aan-search paper --lenpen 0.6 --max-len-a 1 --max-len-b 50)
    PREPARE+=(--no-stand-ins)
    MAX_LENGTH=${MAX_LENGTH:-256}
}
