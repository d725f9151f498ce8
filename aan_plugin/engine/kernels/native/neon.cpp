// The kernels for 64-bit Arm with the dot-product instructions: Graviton 2 and later, and Apple Silicon.
#include "core.h"

#ifdef __aarch64__
#include <arm_neon.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#if defined(__clang__)
AAN_BEGIN_TARGET("dotprod")
#elif defined(__ARM_FEATURE_DOTPROD)
AAN_BEGIN_TARGET("+dotprod")  // the flags already name a CPU that has it, and gcc cannot inline into a lesser one
#else
AAN_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
namespace aan {
namespace {
#include "neon.h"
#include "kernels.h"
}  // namespace
}  // namespace aan
AAN_END_TARGET
#endif

const aan::InstructionSet* aan::detect_neon() {
#if defined(__aarch64__) && defined(__APPLE__)
  int present = 0;
  size_t size = sizeof present;
  if (sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, nullptr, 0) == 0 && present) return &kInstructionSet;
#elif defined(__aarch64__) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return &kInstructionSet;
#endif
  return nullptr;
}
