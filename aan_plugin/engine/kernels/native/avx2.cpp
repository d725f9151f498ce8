// The kernels for AVX2.
#include "core.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define AAN_LANES 8
namespace aan::avx2 {
#include "kernels.h"
}

#ifdef __clang__
#pragma clang attribute pop
#endif
