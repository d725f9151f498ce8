// What the instruction sets share: the form of a recorded call, and the types of its arguments.
//
// Every standard header is included here, before any target pragma. Otherwise the linker could keep an AVX-512 copy of
// an inline library function and run it on a CPU that has none.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>

#include "layout.h"
#include "pool.h"

// The table of instruction sets. Where a CPU can run several, the last is used.
#define AAN_INSTRUCTION_SETS(SET) \
  SET(avx2)                       \
  SET(avx512bw)                   \
  SET(avx512)                     \
  SET(neon)

#define AAN_PRAGMA(text) _Pragma(#text)
#define AAN_INLINE inline __attribute__((always_inline))
#define AAN_NOINLINE __attribute__((noinline))

// The functions between AAN_BEGIN_TARGET and AAN_END_TARGET may use these features of the CPU.
#ifdef __clang__
#define AAN_BEGIN_TARGET(features) AAN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define AAN_END_TARGET AAN_PRAGMA(clang attribute pop)
#define AAN_UNROLL AAN_PRAGMA(unroll)
#else
#define AAN_BEGIN_TARGET(features) AAN_PRAGMA(GCC push_options) AAN_PRAGMA(GCC target(features))
#define AAN_END_TARGET AAN_PRAGMA(GCC pop_options)
#define AAN_UNROLL AAN_PRAGMA(GCC unroll 24)
#endif

namespace aan {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr i32 kPad = 1, kEos = 2, kUnk = 3;

constexpr i64 ceil_div(i64 n, i64 by) { return (n + by - 1) / by; }
constexpr i64 round_up(i64 n, i64 to) { return ceil_div(n, to) * to; }

enum Activation : i64 { kLinear, kRelu, kReluSquared, kGelu, kGeluAccurate, kTanh, kSwish, kActivationCount };
constexpr const char* kActivationNames[kActivationCount] = {
    "linear", "relu", "relu_squared", "gelu", "gelu_accurate", "tanh", "swish"};

constexpr i64 kRotationBlock = 64;  // int8 products mix their inputs in blocks of this many

// A quantised row is its step, as a float, and kHeader bytes on, a level for each rotated input.
constexpr i64 kHeader = 64;

// An odd number of cache lines, which spreads the rows over the cache's sets.
constexpr i64 quantised_row_bytes(i64 inputs) { return (kHeader + round_up(inputs, kRotationBlock)) | 64; }

// Queries that attend to the same keys.
struct Segment {
  using Element = i32;
  i32 first_query, queries, first_key, keys;
};

inline i64 rows_in(const Segment* segments, i64 count) {
  i64 rows = 0;
  for (i64 i = 0; i < count; ++i) rows += segments[i].queries;
  return rows;
}

// A column of the output layer, with its logit. Of two equal ones, the earlier is better.
struct Entry {
  float logit;
  i32 column;
  bool beats(const Entry& other) const { return logit != other.logit ? logit > other.logit : column < other.column; }

  struct Better {
    bool operator()(const Entry& a, const Entry& b) const { return a.beats(b); }
  };
};

// engine/search_state.py explains the next three.
struct Status {
  using Element = i32;
  i32 step, limit, source_length, kept, done, live;
};

struct SearchState {
  Status* status;
  i32 *tokens, *parents;
  float* scores;
  i32 *lineage, *kept_at;
  float* kept_scores;
  const float* penalties;
  const i32 *prefixes, *active;
  i64 source, positions, beam, window, min_len, no_repeat_ngram_size, paper_rule, free_prefix, scored, recombine;
  double unkpen, threshold, temperature;
  AAN_FIELDS(status, tokens, parents, scores, lineage, kept_at, kept_scores, penalties, prefixes, active, source,
             positions, beam, window, min_len, no_repeat_ngram_size, paper_rule, free_prefix, scored, recombine,
             unkpen, threshold, temperature)

  static constexpr i32 kNoPrefix = -1;
  i32 prefix(i64 slot) const { return prefixes[slot * positions + status[slot].step]; }
  bool is_forced(i64 slot) const { return prefix(slot) != kNoPrefix && prefix(slot) != kPad && prefix(slot) != kEos; }
};

struct RowIndex {
  i32 *slot, *token, *position, *read, *write;
  AAN_FIELDS(slot, token, position, read, write)
};

// Memory for one kernel at a time, aligned to a cache line. Its contents do not survive growth.
class Scratch {
 public:
  char* reserve(i64 bytes) {
    if (bytes > size_) {
      size_ = 0;
      lines_.reset(new Line[ceil_div(bytes, sizeof(Line))]);
      size_ = bytes;
    }
    return reinterpret_cast<char*>(lines_.get());
  }

  float* floats(i64 count) { return reinterpret_cast<float*>(reserve(count * sizeof(float))); }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
  i64 size_ = 0;
};

inline std::atomic<i64> int8_products{0};  // the multiply-adds of all tiles in this process; see peak.h

struct Context {
  Context(int threads, void (*relax)()) : pool(threads, relax) {}
  Pool pool;
  Scratch scratch;
  bool sentence_ended = false;

  // `locate` and `use_rows` lower this for the rest of their pass, so that no kernel works on spare rows.
  static constexpr i64 kAllRows = std::numeric_limits<i64>::max();
  i64 live_rows = kAllRows;
  i64 in_use(i64 rows) const { return std::min(rows, live_rows); }
};

// A kernel has `whole`, or else `row`, which reads and writes one row only. A run of row kernels is fused: one thread
// takes a row through all of them while it is in the cache. The first field of a row kernel is `rows`.
struct Kernel {
  const char* name;
  void (*describe)(Json&);
  void (*whole)(const void* arguments, Context&);
  void (*row)(const void* arguments, i64 row);
};

struct Call {
  const Kernel* kernel;
  i64 arguments[63];
};

template <class T>
T unpack(const void* arguments) {
  static_assert(sizeof(T) <= sizeof(Call::arguments));
  T op;
  std::memcpy(&op, arguments, sizeof op);
  return op;
}

template <class T>
void describe_kernel(Json& json) {
  T{}.describe(json);
}

template <class T>
constexpr Kernel whole_kernel(const char* name) {
  return {name, describe_kernel<T>, [](const void* arguments, Context& c) { unpack<T>(arguments).run(c); }, nullptr};
}

template <class T>
constexpr Kernel row_kernel(const char* name) {
  static_assert(offsetof(T, rows) == 0);
  return {name, describe_kernel<T>, nullptr, [](const void* arguments, i64 row) { unpack<T>(arguments).run(row); }};
}

// A table of kernels ends with one that has no name.
extern const Kernel kSearchKernels[];

struct InstructionSet {
  const char *name, *title;
  const Kernel* kernels;
  i64 (*packed_bytes)(i64 outputs, i64 inputs, i64 int8, i64 int4);
  void (*relax)();
};

// Each returns its instruction set, or null if this CPU cannot run it.
#define AAN_DECLARE(name) const InstructionSet* detect_##name();
AAN_INSTRUCTION_SETS(AAN_DECLARE)

}  // namespace aan
