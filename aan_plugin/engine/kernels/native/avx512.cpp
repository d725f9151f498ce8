// The kernels for AVX-512 with VNNI. With AAN_EMULATE_AVX512, the same code runs slowly on any AVX2 machine, for tests.
#include "core.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef AAN_EMULATE_AVX512
AAN_BEGIN_TARGET("avx2,fma")
#else
AAN_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512vl,avx512dq,avx512vnni")
#endif
namespace aan {
namespace {
#include "avx512.h"
#include "kernels.h"
}  // namespace
}  // namespace aan
AAN_END_TARGET
#endif

const aan::InstructionSet* aan::detect_avx512() {
#if defined(__x86_64__) && defined(AAN_EMULATE_AVX512)
  if (detect_avx2()) return &kInstructionSet;
#elif defined(__x86_64__)
  if (detect_avx512bw() && __builtin_cpu_supports("avx512vnni")) return &kInstructionSet;
#endif
  return nullptr;
}
