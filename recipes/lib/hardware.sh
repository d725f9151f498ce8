# shellcheck shell=bash
# Turns the hardware into fairseq's flags, keeping the tokens per update whatever the number of processes.
# shellcheck disable=SC2034  # the variables set here are read by training.sh and evaluating.sh

MOST_GPUS='' # a recipe's limit to the default of --gpus
FITS_FP16=yes # "no" for a model that overflows it

runs_a_model() {
    local name
    for name in $(distinct "${STAGES:-$ALL_STAGES}"); do
        among "$name" "download prepare average score export report none" || return 0
    done
    return 1
}

# Sets GPUS, and FASTEST to their best precision. A dry run, like a download, may be meant for another machine.
find_devices() {
    local found
    if ! runs_a_model || { [[ $MODE == print ]] && ((GPUS > 0)); }; then
        found=''
    elif ! found=$("${STEP[@]}" devices ${GPUS:+--gpus "$GPUS"}); then
        [[ $MODE == print ]] || exit 2
    fi
    if [[ -n $found ]]; then
        FASTEST=${found#* } found=${found% *}
        GPUS=${GPUS:-$((MOST_GPUS && found > MOST_GPUS ? MOST_GPUS : found))}
    else
        GPUS=${GPUS:-0} FASTEST=bf16
        ((GPUS)) || FASTEST=fp32
    fi
}

# Sets LAUNCH (the command), HARDWARE (for fairseq-train) and DEVICE (for fairseq-generate).
plan_hardware() {
    [[ $PRECISION =~ ^(auto|bf16|fp16|fp32)$ ]] || die "--precision must be bf16, fp16 or fp32"
    find_devices
    local local_processes=$((GPUS ? GPUS : CPU_PROCESSES))
    local processes=$((local_processes * NODES))
    ((TOKENS % BATCHES == 0)) || die "--batches $BATCHES does not divide the $TOKENS tokens of an update"
    ((BATCHES % processes == 0)) || die "$processes processes cannot share the $BATCHES batches ($TOKENS tokens) of an" \
        "update; use a number of GPUs that divides $BATCHES, or another --batches"
    HARDWARE=(--max-tokens $((TOKENS / BATCHES)) --update-freq $((BATCHES / processes))
        --distributed-world-size "$processes" --aan-fast)

    [[ $FASTEST != fp16 || $FITS_FP16 == yes ]] || FASTEST=fp32
    case $PRECISION in
        auto) PRECISION=$FASTEST DEVICE=(--fp16) ;; # as fast as bf16, and more exact
        fp16) DEVICE=(--fp16) ;;
        bf16 | fp32) DEVICE=(--aan-precision "$PRECISION") ;;
    esac
    case $PRECISION in
        bf16) HARDWARE+=(--aan-bf16) ;;
        fp16) HARDWARE+=(--fp16) ;;
    esac
    [[ $COMPILE == no ]] || HARDWARE+=(--aan-compile)
    if ((GPUS == 0)); then
        [[ $PRECISION != fp16 ]] || ! runs_a_model || die "--precision fp16 needs a GPU"
        DEVICE=(--cpu) # in fp32: the engine's CPU kernels have no half precision
        HARDWARE+=(--cpu --num-workers 0 --distributed-backend gloo --ddp-backend legacy_ddp)
    fi

    LAUNCH=(fairseq-train)
    if ((NODES > 1)); then
        [[ $MASTER == *:* ]] || die "--nodes needs --master HOST:PORT, the address of node 0"
        LAUNCH=("$PYTHON" -m torch.distributed.run --nnodes "$NODES" --node-rank "$NODE_RANK" --master-addr "${MASTER%:*}"
            --master-port "${MASTER##*:}" --nproc-per-node "$local_processes" --no-python fairseq-train)
    elif ((GPUS == 0 && processes > 1)); then
        LAUNCH=("$PYTHON" -m torch.distributed.run --standalone --local-addr 127.0.0.1
            --nproc-per-node "$processes" --no-python fairseq-train)
    fi
}
