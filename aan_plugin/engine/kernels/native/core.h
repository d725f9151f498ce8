// What the instruction sets share: the form of a recorded call, and the types of its arguments.
//
// Every standard header is included here, before any target pragma. Otherwise the linker could keep an AVX-512 copy of
// an inline library function and run it on a CPU that has none.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <new>

#include "pool.h"

namespace aan {

using i32 = std::int32_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr i32 kPad = 1, kEos = 2, kUnk = 3;

constexpr i64 ceil_div(i64 n, i64 by) { return (n + by - 1) / by; }
constexpr i64 round_up(i64 n, i64 to) { return ceil_div(n, to) * to; }

// Arguments are structs of 8-byte fields (pointers, i64 and double), which Python fills in order.
template <class T>
struct Strided {
  T* data;
  i64 stride;
  T* operator[](i64 row) const { return data + row * stride; }
};

// Mirrors engine/search_state.py.
struct Status {
  i32 step, limit, source_length, kept, done;
};

struct SearchState {
  Status* status;
  i32 *tokens, *parents;
  float* scores;
  i32 *lineage, *kept_at;
  float* kept_scores;
  const float* penalties;
  const i32* active;
  i64 source, positions, beam, window, min_len, ngram, paper_rule;
  double unkpen, temperature;
};

struct RowIndex {
  i32 *token, *position, *read, *write;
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

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
  i64 size_ = 0;
};

struct Context {
  explicit Context(int threads) : pool(threads) {}
  Pool pool;
  Scratch scratch;
  bool sentence_ended = false;
};

// A kernel has `whole`, or else `row`, which reads and writes one row only. A run of row kernels is fused: one thread
// takes a row through all of them while it is in the cache. The first argument of a row kernel is the number of rows.
struct Kernel {
  const char* name;
  i64 argument_bytes;
  void (*whole)(const void* arguments, Context&);
  void (*row)(const void* arguments, i64 row);
};

struct Call {
  const Kernel* kernel;
  i64 arguments[47];
};

template <class T>
T unpack(const void* arguments) {
  static_assert(sizeof(T) <= sizeof(Call::arguments));
  T op;
  std::memcpy(&op, arguments, sizeof op);
  return op;
}

template <class T>
constexpr Kernel whole_kernel(const char* name) {
  return {name, sizeof(T), [](const void* arguments, Context& c) { unpack<T>(arguments).run(c); }, nullptr};
}

template <class T>
constexpr Kernel row_kernel(const char* name) {
  return {name, sizeof(T), nullptr, [](const void* arguments, i64 row) { unpack<T>(arguments).run(row); }};
}

// Each table ends with a kernel that has no name.
extern const Kernel kSearchKernels[];
namespace avx2 {
extern const Kernel kKernels[];
}
namespace avx512 {
extern const Kernel kKernels[];
}

}  // namespace aan
