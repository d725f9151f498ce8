# shellcheck shell=bash
# The systems that --systems names, and the folder of each run: WORK/SYSTEM[.NAME][.seedN].
# shellcheck disable=SC2034,SC2153  # the variables set here are read by the other files, and the reverse

PAPERS_SYSTEMS=transformer,aan,aan-no-ffn,aan-no-gate

# The systems asked for, each once.
list_systems() {
    local system expanded=''
    for system in ${SYSTEMS//,/ }; do
        [[ $system != all ]] || system=$PAPERS_SYSTEMS
        expanded+=$system,
    done
    distinct "$expanded"
}

# Sets MODEL to the flags of the system named.
choose_model() {
    local stock ours
    case $SIZE in
        base) stock=(--arch transformer_wmt_en_de) ours=(--arch transformer_aan_wmt_en_de) ;;
        big) stock=(--arch transformer_wmt_en_de_big) ours=(--arch transformer_aan_wmt_en_de_big) ;;
        tiny)
            ours=(--arch transformer_aan_tiny)
            stock=(--arch transformer --encoder-layers 3 --decoder-layers 3 --encoder-embed-dim 128
                --encoder-ffn-embed-dim 512 --encoder-attention-heads 4 --decoder-attention-heads 4
                --encoder-normalize-before --decoder-normalize-before)
            ;;
        *) die "--size must be base, big or tiny" ;;
    esac
    case $1 in
        transformer) MODEL=("${stock[@]}") ;;
        aan) MODEL=("${ours[@]}" --aan-ffn) ;;
        aan-no-ffn) MODEL=("${ours[@]}" --no-aan-ffn) ;;
        aan-no-gate) MODEL=("${ours[@]}" --aan-ffn --no-aan-gate) ;;
        decay) MODEL=("${ours[@]}" --aan-mixer decay --no-aan-ffn) ;;
        ssru | projected) MODEL=("${ours[@]}" --aan-mixer "$1") ;;
        *) die "--systems: there is no system $1; see --help" ;;
    esac
}

# choose_run SYSTEM: sets SYSTEM, and RUN to the folder for it, NAME and SEED.
choose_run() {
    SYSTEM=$1 RUN=$WORK/$1${NAME:+.$NAME}
    # Earlier releases put any seed in the plain folder. It stays that seed's.
    local owner
    owner=$(recorded_value --seed)
    [[ $SEED == "${owner:-1}" && ! -d $RUN.seed$SEED ]] || RUN+=.seed$SEED
}
