// The C interface, which loader.py loads. Nothing here needs Python or torch.
#include "core.h"

#define AAN_EXPORT extern "C" __attribute__((visibility("default")))

namespace aan {
namespace {

constexpr i64 kFewestSharedRows = 4;  // below this, moving rows between cores costs more than it saves

i64 rows_of(const Call* call) { return call->arguments[0]; }

// Takes each row through all these row kernels while it is in the cache.
void run_fused(Context& context, const Call* first, const Call* end) {
  const i64 rows = context.in_use(rows_of(first)), per_task = rows < kFewestSharedRows ? kFewestSharedRows : 2;
  context.pool.run(ceil_div(rows, per_task), [=](i64 task, int) {
    for (i64 row = task * per_task; row < std::min(rows, (task + 1) * per_task); ++row)
      for (const Call* call = first; call < end; ++call) call->kernel->row(call->arguments, row);
  });
}

void run_calls(Context& context, const Call* call, const Call* end) {
  context.live_rows = Context::kAllRows;
  while (call < end && context.live_rows) {
    const Call* first = call++;
    if (first->kernel->whole) {
      first->kernel->whole(first->arguments, context);
    } else {
      while (call < end && call->kernel->row && rows_of(call) == rows_of(first)) ++call;
      run_fused(context, first, call);
    }
  }
}

void describe_kernels(Json& json, const Kernel* table) {
  for (const Kernel* kernel = table; kernel->name; ++kernel) {
    json.open(kernel->name);
    json.add("handle", reinterpret_cast<i64>(kernel));
    kernel->describe(json);
    json.close();
  }
}

void describe_set(Json& json, const InstructionSet* set) {
  if (!set) return;
  json.open(set->name);
  json.add("title", set->title);
  json.add("handle", reinterpret_cast<i64>(set));
  json.open("kernels");
  describe_kernels(json, kSearchKernels);
  describe_kernels(json, set->kernels);
  json.close();
  json.close();
}

std::string describe_core() {
  Json json;
  json.add("call_bytes", sizeof(Call));
  json.add("arguments_offset", offsetof(Call, arguments));
  json.add("rotation_block", kRotationBlock);
  json.open("activations");
  for (i64 code = 0; code < kActivationCount; ++code) json.add(kActivationNames[code], code);
  json.close();
  json.open("instruction_sets");
#define AAN_DESCRIBE(name) describe_set(json, detect_##name());
  AAN_INSTRUCTION_SETS(AAN_DESCRIBE)
  json.close();
  return json.finish();
}

}  // namespace

// JSON: the constants that Python needs, and each instruction set that this CPU can run, with its kernels' layouts.
AAN_EXPORT const char* aan_describe() {
  static const std::string description = describe_core();
  return description.c_str();
}

AAN_EXPORT i64 aan_packed_bytes(const InstructionSet* set, i64 outputs, i64 inputs, i64 int8, i64 int4) {
  return set->packed_bytes(outputs, inputs, int8, int4);
}

AAN_EXPORT i64 aan_quantised_row_bytes(i64 inputs) { return quantised_row_bytes(inputs); }

// Null if memory ran out.
AAN_EXPORT Context* aan_open(const InstructionSet* set, i64 threads) {
  try {
    return new Context(threads, set->relax);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

AAN_EXPORT void aan_close(Context* context) { delete context; }

// Makes the calls `repeats` times, or until a sentence ends. Returns 1 if memory ran out.
AAN_EXPORT i64 aan_run(Context* context, const Call* calls, i64 count, i64 repeats) {
  try {
    context->sentence_ended = false;
    for (i64 i = 0; i < repeats && !context->sentence_ended; ++i) run_calls(*context, calls, calls + count);
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

}  // namespace aan
