// The C interface, which loader.py loads. Nothing here needs Python or torch.
#include "core.h"

#define AAN_EXPORT extern "C" __attribute__((visibility("default")))

namespace aan {
namespace {

constexpr i64 kFewestSharedRows = 4;  // below this, moving rows between cores costs more than it saves

void run_calls(Context& context, const Call* call, const Call* end) {
  while (call < end) {
    if (call->kernel->whole) {
      call->kernel->whole(call->arguments, context);
      ++call;
      continue;
    }
    const i64 rows = call->arguments[0], per_task = rows < kFewestSharedRows ? kFewestSharedRows : 2;
    const Call* first = call;
    while (call < end && call->kernel->row && call->arguments[0] == rows) ++call;
    context.pool.run(ceil_div(rows, per_task), [=](i64 task, int) {
      for (i64 row = task * per_task; row < std::min(rows, (task + 1) * per_task); ++row)
        for (const Call* fused = first; fused < call; ++fused) fused->kernel->row(fused->arguments, row);
    });
  }
}

}  // namespace

// Bit 0: AVX2. Bit 1: AVX-512 with VNNI.
AAN_EXPORT int aan_instruction_sets() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
#ifdef AAN_EMULATE_AVX512
  return 3;
#else
  const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni");
  return wide ? 3 : 1;
#endif
}

// Null unless the name and the size of the arguments both match, so a stale build cannot misread a call.
AAN_EXPORT const Kernel* aan_find(int wide, const char* name, i64 argument_bytes) {
  for (const Kernel* kernel : {kSearchKernels, wide ? avx512::kKernels : avx2::kKernels})
    for (; kernel->name; ++kernel)
      if (!std::strcmp(kernel->name, name) && kernel->argument_bytes == argument_bytes) return kernel;
  return nullptr;
}

AAN_EXPORT Context* aan_open(int threads) { return new (std::nothrow) Context(threads); }

AAN_EXPORT void aan_close(Context* context) { delete context; }

// Makes the calls `repeats` times, or until a sentence ends. Returns 1 if memory ran out.
AAN_EXPORT int aan_run(Context* context, const Call* calls, i64 count, i64 repeats) {
  try {
    context->sentence_ended = false;
    for (i64 i = 0; i < repeats && !context->sentence_ended; ++i) run_calls(*context, calls, calls + count);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

}  // namespace aan
