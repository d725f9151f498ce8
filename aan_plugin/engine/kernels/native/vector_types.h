// The vector types for kLanes, and the shape of a panel of weights. Each traits file includes this after its sizes.

typedef float vf __attribute__((vector_size(4 * kLanes)));
typedef i32 vi __attribute__((vector_size(4 * kLanes)));
typedef u32 vu __attribute__((vector_size(4 * kLanes)));
typedef u16 vhalf __attribute__((vector_size(2 * kLanes)));
typedef u8 vbyte __attribute__((vector_size(kLanes)));
typedef float v4 __attribute__((vector_size(16)));

constexpr i64 kPanel = kTileVectors * kLanes;  // outputs that are multiplied side by side
constexpr i64 kLine = 4 * kPanel;              // bytes: one word (a float, or four int8) for each output of a panel
constexpr i64 kGroup = 8;                      // lines that add_group takes at once

template <class V>
AAN_INLINE V read(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
AAN_INLINE void write(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}
