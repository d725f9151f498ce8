// The vector kernels, included once for each instruction set. ../reference.py defines what each does.
namespace {
#include "vectors.h"

#include "rotation.h"

#include "packing.h"
#include "products.h"

#include "attention.h"
#include "candidates.h"
#include "rowwise.h"
}  // namespace

const Kernel kKernels[] = {
    whole_kernel<Pack>("pack"),
    whole_kernel<Unpack>("unpack"),
    whole_kernel<Select>("select"),
    row_kernel<Quantise>("quantise"),
    whole_kernel<Linear>("linear"),
    whole_kernel<Candidates>("candidates"),
    whole_kernel<Attend<float>>("attend_fp32"),
    whole_kernel<Attend<u16>>("attend_bf16"),
    whole_kernel<AttendCache<float>>("attend_cache_fp32"),
    whole_kernel<AttendCache<u16>>("attend_cache_bf16"),
    row_kernel<Store<float>>("store_fp32"),
    row_kernel<Store<u16>>("store_bf16"),
    row_kernel<Embed>("embed"),
    row_kernel<AddNorm>("add_norm"),
    row_kernel<Recur>("recur"),
    {},
};
