// The kernels for AVX2.
#include "core.h"

#ifdef __x86_64__
#include <immintrin.h>

AAN_BEGIN_TARGET("avx2,fma")
namespace aan {
namespace {
#include "avx2.h"
#include "kernels.h"
}  // namespace
}  // namespace aan
AAN_END_TARGET
#endif

const aan::InstructionSet* aan::detect_avx2() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &kInstructionSet;
#endif
  return nullptr;
}
