// The vector kernels, included once for each instruction set, after its traits. ../contract.py says what each does.
#include "vectors.h"

#include "rotation.h"

#include "packing.h"
#include "int4.h"
#include "products.h"
#include "peak.h"
#include "sparse.h"

#include "lookahead.h"
#include "memory.h"
#include "attention.h"
#include "rowwise.h"

#include "candidate_rows.h"
#include "candidates.h"
#include "picking.h"
#include "sampling.h"
#include "selecting.h"

// Both are constants, so loading the library runs no code that the CPU may lack.
constexpr Kernel kKernels[] = {
    whole_kernel<ColumnSizes>("column_sizes"),
    whole_kernel<Pack>("pack"),
    row_kernel<QuantiseTable>("quantise_table"),
    whole_kernel<Unpack>("unpack"),
    row_kernel<Quantise>("quantise"),
    whole_kernel<Linear>("linear"),
    whole_kernel<PackInt4>("pack_int4"),
    row_kernel<Sparsify>("sparsify"),
    whole_kernel<SparseLinear>("sparse_linear"),
    whole_kernel<Candidates>("candidates"),
    whole_kernel<ListedCandidates>("listed_candidates"),
    whole_kernel<SelectedCandidates>("selected_candidates"),
    whole_kernel<ListedLogits>("listed_logits"),
    whole_kernel<Draw>("draw"),
    whole_kernel<Attend<float>>("attend_fp32"),
    whole_kernel<Attend<u16>>("attend_bf16"),
    whole_kernel<Attend<i8>>("attend_int8"),
    whole_kernel<AttendCache<float>>("attend_cache_fp32"),
    whole_kernel<AttendCache<u16>>("attend_cache_bf16"),
    whole_kernel<AttendCache<i8>>("attend_cache_int8"),
    row_kernel<Store<float>>("store_fp32"),
    row_kernel<Store<u16>>("store_bf16"),
    row_kernel<Store<i8>>("store_int8"),
    row_kernel<Embed<float>>("embed_fp32"),
    row_kernel<Embed<i8>>("embed_int8"),
    row_kernel<Gate>("gate"),
    row_kernel<AddNorm>("add_norm"),
    row_kernel<Recur>("recur"),
    row_kernel<GatedRecur>("gated_recur"),
    row_kernel<LogProbabilities>("log_probabilities"),
    whole_kernel<CountProducts>("count_products"),
    whole_kernel<PeakProducts>("peak_products"),
    {},
};

constexpr InstructionSet kInstructionSet = {kName, kTitle, kKernels, packed_bytes, relax};
