// The kernels for AVX-512 without VNNI, which Skylake servers have. A build that emulates AVX-512 leaves them out.
#include "core.h"

#if defined(__x86_64__) && !defined(AAN_EMULATE_AVX512)
#include <immintrin.h>

AAN_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq")
namespace aan {
namespace {
#include "avx512bw.h"
#include "kernels.h"
}  // namespace
}  // namespace aan
AAN_END_TARGET
#endif

const aan::InstructionSet* aan::detect_avx512bw() {
#if defined(__x86_64__) && !defined(AAN_EMULATE_AVX512)
  if (detect_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq"))
    return &kInstructionSet;
#endif
  return nullptr;
}
