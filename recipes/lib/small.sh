# shellcheck shell=bash
# Settings for a short run: a tiny model on little text, or fine-tuning.
# shellcheck disable=SC2034  # the variables set here are read by the other files

# shellcheck source=recipes/lib/pipeline.sh
source "$(dirname "${BASH_SOURCE[0]}")/pipeline.sh"

SIZE=tiny UPDATES=3000 TOKENS=2048 BATCHES=1 SAVE_EVERY=500

# use_linear_schedule RATE: warm up for a tenth of the run and then decay to zero, which leaves nothing to average.
use_linear_schedule() {
    # shellcheck disable=SC2207  # flags and numbers
    TRAINING+=(--lr "$1" --lr-scheduler polynomial_decay $(linear_length "$UPDATES"))
    SEARCH=(--max-len-a 2 --max-len-b 10)
    AVERAGE=1
}

# A batch this small gains nothing from a second GPU.
use_one_gpu_by_default() { MOST_GPUS=1; }
