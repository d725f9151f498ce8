// Weights of 4 bits, for steps so narrow that reading the weights takes most of their time.
//
// The levels are the odd numbers from -15 to 15. A packed line holds two lines of an int8 panel, the first in the low
// 4 bits. A tile widens them again as it multiplies.

// Rounds an int8 matrix again. Its rotated weights are nearly normal, so their deviation gives the best step.
struct ToInt4 {
  Matrix out;  // zeroed
  Matrix matrix;
  AAN_FIELDS(out, matrix)

  static constexpr float kStep = 0.335f;  // in deviations; it gives a normal variable the least squared error

  void run(Context& context) const {
    context.pool.run(matrix.panels(), [&](i64 panel, int) {
      for (i64 half = 0; half < kLine; half += sizeof(vi)) round(out.panel(panel) + half, matrix.panel(panel) + half);
    });
  }

  static vf levels_at(const char* words, int byte) { return to_float((vi)(read<vu>(words) << (24 - 8 * byte)) >> 24); }

  // One vector of outputs.
  void round(char* to, const char* from) const {
    const i64 depth = matrix.depth();
    vf squares = {}, step;
    for (i64 line = 0; line < depth; ++line)
      for (int byte = 0; byte < 4; ++byte) squares += levels_at(from + line * kLine, byte) * levels_at(from + line * kLine, byte);
    for (int lane = 0; lane < kLanes; ++lane) step[lane] = std::max(kStep * std::sqrt(squares[lane] / (4 * depth)), 1e-9f);
    vi total = {};
    for (i64 line = 0; line < depth; ++line) {
      vu words = read<vu>(to + line / 2 * kLine);
      for (int byte = 0; byte < 4; ++byte) {
        const vi code = nearest(smaller(splat(15), larger(vf{}, levels_at(from + line * kLine, byte) / step + 7.5f)));
        words |= (vu)code << (8 * byte + 4 * (line % 2));
        total += 2 * code - 15;
      }
      write(to + line / 2 * kLine, words);
    }
    char* tail = to + depth / 2 * kLine;
    write(tail, read<vf>(from + depth * kLine) * step / 2);
    write(tail + kLine, kZeroLevel * total);
    write(tail + 2 * kLine, read<vf>(from + (depth + 2) * kLine));
  }
};

