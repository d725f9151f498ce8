// How keys and values are stored.

// In int8, a channel holds whole steps from its centre. Other types have no table, and are stored as they are.
struct Grid {
  Strided<const float> table;  // the centres, the steps, and the steps' inverses
  AAN_FIELDS(table)

  template <class T>
  AAN_INLINE vf times_steps(vf x, i64 channel, i64 left) const {
    if constexpr (std::is_same_v<T, i8>) return x * load(table[1] + channel, left);
    return x;
  }

  template <class T>
  AAN_INLINE vf decoded(vf levels, i64 channel, i64 left) const {
    if constexpr (std::is_same_v<T, i8>) return times_steps<T>(levels, channel, left) + load(table[0] + channel, left);
    return levels;
  }

  // Stores the channels from `first` to `end` of a row.
  template <class T>
  AAN_INLINE void keep(T* to, const float* from, i64 first, i64 end) const {
    const Strided<const float> rows = table;
    for (i64 c = first, left = end - first; left > 0; c += kLanes, left -= kLanes) {
      vf x = load(from + c, left);
      if constexpr (std::is_same_v<T, i8>)
        x = smaller(splat(127), larger(splat(-127), (x - load(rows[0] + c, left)) * load(rows[2] + c, left)));
      store(to + c, x, left);
    }
  }
};

template <class T>
struct Store {
  i64 rows;
  Strided<T> memory;
  Grid grid;
  const i32* destinations;
  Strided<const float> values;
  i64 width;
  AAN_FIELDS(rows, memory, grid, destinations, values, width)

  void run(i64 row) const { grid.keep(memory[destinations[row]], values[row], 0, width); }
};
