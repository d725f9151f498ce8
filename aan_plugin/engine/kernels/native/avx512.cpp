// The kernels for AVX-512 with VNNI. With AAN_EMULATE_AVX512, the same code runs slowly on any AVX2 machine, for tests.
#include "core.h"

#if defined(__clang__) && defined(AAN_EMULATE_AVX512)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq,avx512vnni"))), \
                             apply_to = function)
#elif defined(AAN_EMULATE_AVX512)
#pragma GCC target("avx2,fma")
#else
#pragma GCC target("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq,avx512vnni")
#endif

#define AAN_LANES 16
namespace aan::avx512 {
#include "kernels.h"
}

#ifdef __clang__
#pragma clang attribute pop
#endif
