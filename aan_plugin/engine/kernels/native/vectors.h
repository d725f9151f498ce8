// Operations on vectors that are the same for every instruction set, given its traits.

constexpr float kLog2e = 1.4426950408889634f, kLn2 = 0.6931471805599453f;

AAN_INLINE vf splat(float x) { return x - vf{}; }
AAN_INLINE vf magnitude(vf x) { return (vf)((vi)x & 0x7fffffff); }
AAN_INLINE vf to_float(vi x) { return __builtin_convertvector(x, vf); }

// Storage is float, bf16 held in a u16, or whole numbers in an i8.
AAN_INLINE vf load(const float* from) { return read<vf>(from); }
AAN_INLINE vf load(const u16* from) { return (vf)(widen(read<vhalf>(from)) << 16); }
AAN_INLINE vf load(const i8* from) { return to_float(widen_signed(read<vbyte>(from))); }
AAN_INLINE void store(float* to, vf x) { write(to, x); }
AAN_INLINE void store(u16* to, vf x) { write(to, low_halves(((vu)x + 0x7fff + ((vu)x >> 16 & 1)) >> 16)); }
AAN_INLINE void store(i8* to, vf x) { write(to, low_bytes(nearest(x))); }

template <class T>
AAN_NOINLINE vf load_tail(const T* from, i64 n) {
  T part[kLanes] = {};
  std::memcpy(part, from, n * sizeof(T));
  return load(part);
}

template <class T>
AAN_NOINLINE void store_tail(T* to, vf x, i64 n) {
  T part[kLanes];
  store(part, x);
  std::memcpy(to, part, n * sizeof(T));
}

// With `n` values left in the row: lanes past its end read as zero and are not written.
template <class T>
AAN_INLINE vf load(const T* from, i64 n) {
  return __builtin_expect(n >= kLanes, 1) ? load(from) : load_tail(from, n);
}

template <class T>
AAN_INLINE void store(T* to, vf x, i64 n) {
  __builtin_expect(n >= kLanes, 1) ? store(to, x) : store_tail(to, x, n);
}

template <class T>
AAN_INLINE void prefetch_span(const T* from, i64 width) {
  for (i64 i = 0; i < width; i += 64 / sizeof(T)) __builtin_prefetch(from + i, 0, 2);
}

AAN_INLINE vf fill_from(vf x, i64 n, float filler) {
  if (__builtin_expect(n >= kLanes, 1)) return x;
  float lanes[kLanes];
  store(lanes, x);
  for (i64 i = std::max<i64>(n, 0); i < kLanes; ++i) lanes[i] = filler;
  return load(lanes);
}

// Lane i of the result covers the lanes that are i modulo 4.
template <int kQuarters = kLanes / 4>
AAN_INLINE v4 sum4(vf x, int first = 0) {
  if constexpr (kQuarters == 1) return quarter(x, first);
  else return sum4<kQuarters / 2>(x, first) + sum4<kQuarters / 2>(x, first + kQuarters / 2);
}

template <int kQuarters = kLanes / 4>
AAN_INLINE v4 max4(vf x, int first = 0) {
  if constexpr (kQuarters == 1) return quarter(x, first);
  else return larger4(max4<kQuarters / 2>(x, first), max4<kQuarters / 2>(x, first + kQuarters / 2));
}

AAN_INLINE float sum(vf x) {
  const v4 s = sum4(x);
  return (s[0] + s[2]) + (s[1] + s[3]);
}

AAN_INLINE float largest(vf x) {
  const v4 m = max4(x);
  return std::max(std::max(m[0], m[2]), std::max(m[1], m[3]));
}

// Adds the lanes that lie `kDistance` apart: a's pairs go to the lower lane of each pair, and b's to the upper.
template <int kDistance>
AAN_INLINE vf fold(vf a, vf b) {
  vi is_upper;
  AAN_UNROLL for (int lane = 0; lane < kLanes; ++lane) is_upper[lane] = lane & kDistance;
  return (is_upper ? b : a) + swap_lanes(is_upper ? a : b, kDistance);
}

// The sums of four vectors, side by side.
AAN_INLINE v4 sums(vf a, vf b, vf c, vf d) { return sum4(fold<2>(fold<1>(a, b), fold<1>(c, d))); }

// 2^(x - shift) for a whole shift, to 2e-7. The shift touches only the exponent, so it causes no rounding. The result is
// held above 2^-100: it must not become subnormal, which is slow.
AAN_INLINE vf exp2(vf x, float shift = 0) {
  x = larger(splat(shift - 100), x);
  const vi whole = nearest(x);
  const vf f = x - to_float(whole);
  const vf tail = ((1.327647e-3f * f + 9.675541e-3f) * f + 5.550713e-2f) * f + 2.402212e-1f;
  const vu exponent = (vu)whole - (vu)nearest(splat(shift)) + 127;
  return ((tail * f + 6.931470e-1f) * f + 1.00000007f) * (vf)(exponent << 23);
}

AAN_INLINE vf sigmoid(vf x) { return 1 / (1 + exp2(smaller(splat(100), x * -kLog2e))); }

AAN_NOINLINE vf activate_smoothly(vf x, Activation kind) {
  if (kind == kReluSquared) return larger(vf{}, x) * x;
  if (kind == kTanh) return 2 * sigmoid(2 * x) - 1;
  if (kind == kSwish) return x * sigmoid(x);
  if (kind == kGeluAccurate) return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
  // The error function by Abramowitz and Stegun, 7.1.26.
  const vf size = larger(x, -x), t = 1 / (1 + 0.3275911f * 0.7071067812f * size);
  const vf series = ((((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f) * t;
  return larger(vf{}, x) - 0.5f * size * series * exp2(-0.5f * kLog2e * x * x);
}

AAN_INLINE vf activate(vf x, Activation kind) {
  return kind == kLinear ? x : kind == kRelu ? larger(vf{}, x) : activate_smoothly(x, kind);
}
