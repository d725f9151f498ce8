// Fetches spans of one size into the L2 cache, evenly over about so many steps. All at once, they would stall the core.
class Lookahead {
 public:
  Lookahead(const void* const* spans, i64 count, i64 span_bytes, i64 steps)
      : span_(spans),
        last_(spans + (span_bytes ? count : 0)),
        span_bytes_(span_bytes),
        pairs_(ceil_div(count * ceil_div(span_bytes, kPair), std::max<i64>(steps, 1))) {}

  AAN_INLINE void step() {
    for (i64 i = 0; i < pairs_ && span_ != last_; ++i) {
      const char* line = static_cast<const char*>(*span_) + at_;
      __builtin_prefetch(line, 0, 2);
      __builtin_prefetch(line + 64, 0, 2);
      if ((at_ += kPair) >= span_bytes_) at_ = 0, ++span_;
    }
  }

 private:
  static constexpr i64 kPair = 128;  // bytes in two cache lines
  const void *const *span_, *const *last_;
  i64 span_bytes_, pairs_, at_ = 0;
};
