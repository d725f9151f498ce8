// For benchmarks: how many int8 multiply-adds the tiles have done, and could do.

struct CountProducts {
  double* count;
  AAN_FIELDS(count)

  void run(Context&) const { *count = int8_products.load(); }
};

// Each thread does nothing but multiply one small tile, which stays in its L1 cache.
struct PeakProducts {
  i64 repeats;
  AAN_FIELDS(repeats)

  struct Lines {
    const vi* weights;
    AAN_INLINE vi vector(int line, int v) const { return weights[line * kTileVectors + v]; }
  };

  void run(Context& context) const {
    context.pool.run(context.pool.threads(), [&](i64, int) { multiply(); });
    int8_products += context.pool.threads() * repeats * kTileRows * kPanel * 4 * kGroup;
  }

  void multiply() const {
    vi weights[kGroup * kTileVectors], totals[kTileRows * kTileVectors];
    char rows[kTileRows][4 * kGroup];
    std::memset(weights, 1, sizeof weights), std::memset(rows, 1, sizeof rows);
    const char* levels[kTileRows];
    AAN_UNROLL for (int row = 0; row < kTileRows; ++row) levels[row] = rows[row];
    AAN_UNROLL for (int i = 0; i < kTileRows * kTileVectors; ++i) totals[i] = vi{};
    for (i64 i = 0, count = repeats; i < count; ++i) {
      asm volatile("" : : "r"(weights), "r"(rows) : "memory");  // so that nothing is worked out once for all repeats
      add_group<kTileRows>(totals, levels, 0, Lines{weights});
    }
    AAN_UNROLL for (int i = 0; i < kTileRows * kTileVectors; ++i) weights[0] ^= totals[i];
    asm volatile("" : : "r"(weights) : "memory");
  }
};
