// The change of basis in which int8 products are made. ../int8.py says why.

// Turns each pair of lanes (a, b) that lie `kDistance` apart into (a + b, a - b).
template <int kDistance>
AAN_INLINE vf butterfly(vf x) {
  vf signs;
  AAN_UNROLL for (int lane = 0; lane < kLanes; ++lane) signs[lane] = lane & kDistance ? -1 : 1;
  x = x * signs + swap_lanes(x, kDistance);
  if constexpr (2 * kDistance < kLanes) return butterfly<2 * kDistance>(x);
  return x;
}

// Multiplies a row by `factors`, pads it with zeros to whole blocks, and applies the Hadamard matrix to each block.
// Returns the largest magnitude in `out`, or NaN if there is one.
AAN_INLINE float rotate(float* out, const float* row, const float* factors, i64 inputs) {
  constexpr int kVectors = kRotationBlock / kLanes;
  vi top = {};  // as integers, magnitudes keep their order, and NaN is above them all
  for (i64 start = 0; start < inputs; start += kRotationBlock) {
    vf block[kVectors];
    if (start + kRotationBlock <= inputs) {
      AAN_UNROLL for (int i = 0; i < kVectors; ++i) block[i] = load(row + start + i * kLanes);
    } else {
      float padded[kRotationBlock] = {};
      std::memcpy(padded, row + start, (inputs - start) * sizeof(float));
      AAN_UNROLL for (int i = 0; i < kVectors; ++i) block[i] = load(padded + i * kLanes);
    }
    AAN_UNROLL for (int i = 0; i < kVectors; ++i) block[i] = butterfly<1>(block[i] * load(factors + start + i * kLanes));
    AAN_UNROLL for (int distance = 1; distance < kVectors; distance *= 2) {
      AAN_UNROLL for (int i = 0; i < kVectors; ++i) {
        if (i & distance) continue;
        const vf a = block[i], b = block[i + distance];
        block[i] = a + b;
        block[i + distance] = a - b;
      }
    }
    AAN_UNROLL for (int i = 0; i < kVectors; ++i) {
      store(out + start + i * kLanes, block[i]);
      const vi size = (vi)magnitude(block[i]);
      top = size > top ? size : top;
    }
  }
  AAN_UNROLL for (int distance = kLanes / 2; distance; distance /= 2) {
    const vi other = (vi)swap_lanes((vf)top, distance);
    top = other > top ? other : top;
  }
  return ((vf)top)[0];
}
