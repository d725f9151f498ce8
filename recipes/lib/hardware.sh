# shellcheck shell=bash
# Turns the hardware into fairseq's flags, keeping the tokens per update whatever the number of processes.
# shellcheck disable=SC2034  # the variables set here are read by pipeline.sh

count_gpus() {
    if ! nvidia-smi -L >/dev/null 2>&1; then
        echo 0
    elif [[ -n ${CUDA_VISIBLE_DEVICES+set} ]]; then
        tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[^-]' || true
    else
        nvidia-smi -L | grep -c '^GPU'
    fi
}

fastest_precision() {
    if ((GPUS == 0)); then
        grep -qE 'avx512_bf16|amx_bf16' /proc/cpuinfo 2>/dev/null && echo bf16 || echo fp32
    else
        # bf16 came with compute capability 8.
        [[ $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) =~ ^[1-7]\. ]] && echo fp16 || echo bf16
    fi
}

# Sets LAUNCH (the command), HARDWARE (for fairseq-train) and DEVICE (for fairseq-generate).
plan_hardware() {
    GPUS=${GPUS:-$(count_gpus)}
    local local_processes=$((GPUS ? GPUS : CPU_PROCESSES))
    local processes=$((local_processes * NODES))
    ((TOKENS % BATCHES == 0)) || die "--batches $BATCHES does not divide the $TOKENS tokens of an update"
    ((BATCHES % processes == 0)) || die "$processes processes cannot share the $BATCHES batches ($TOKENS tokens) of an" \
        "update; use a number of GPUs that divides $BATCHES, or another --batches"
    HARDWARE=(--max-tokens $((TOKENS / BATCHES)) --update-freq $((BATCHES / processes))
        --distributed-world-size "$processes" --aan-fast)

    [[ $PRECISION != auto ]] || PRECISION=$(fastest_precision)
    case $PRECISION in
        bf16) HARDWARE+=(--aan-bf16) ;;
        fp16) ((GPUS)) || die "--precision fp16 needs a GPU" && HARDWARE+=(--fp16) ;;
        fp32) ;;
        *) die "--precision must be bf16, fp16 or fp32" ;;
    esac
    if ((GPUS)); then
        DEVICE=(--fp16)
        [[ $COMPILE == no ]] || HARDWARE+=(--aan-compile)
    else
        DEVICE=(--cpu)
        HARDWARE+=(--cpu --num-workers 0 --distributed-backend gloo --ddp-backend legacy_ddp)
    fi

    LAUNCH=(fairseq-train)
    if ((NODES > 1)); then
        [[ $MASTER == *:* ]] || die "--nodes needs --master HOST:PORT, the address of node 0"
        ((NODE_RANK < NODES)) || die "--node-rank must be below --nodes"
        LAUNCH=("$PYTHON" -m torch.distributed.run --nnodes "$NODES" --node-rank "$NODE_RANK" --master-addr "${MASTER%:*}"
            --master-port "${MASTER##*:}" --nproc-per-node "$local_processes" --no-python fairseq-train)
    elif ((GPUS == 0 && processes > 1)); then
        LAUNCH=("$PYTHON" -m torch.distributed.run --standalone --local-addr 127.0.0.1
            --nproc-per-node "$processes" --no-python fairseq-train)
    fi
}
