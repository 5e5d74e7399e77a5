// A tiny WebAssembly module that tries one set of primitives on the machine at hand. The web module
// runs it at start-up, to choose which build to fetch. Without the set's instructions, a machine
// cannot even compile it.
#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {
namespace {

/// Keeps the compilers from working out the answer by their own rules.
template <class Number>
Number unknown(Number number) {
  static volatile Number stored;
  stored = number;
  return stored;
}

bool all_are(Vec values, float expected) {
  return !any(values < splat(expected)) && !any(splat(expected) < values);
}

bool rounds_once() {
  // The square lies halfway between two floats, and only the last term tips it upwards.
  const Vec root = splat(unknown(1 + 0x1p-12F));
  return all_are(fma(root, root, splat(unknown(0x1p-80F))), 1 + 0x1p-11F + 0x1p-23F);
}

/// `even` and `odd` are two inputs that each come twice, as does the weight of each.
bool multiplies(std::int8_t even, int even_weight, std::int8_t odd, int odd_weight) {
  std::uint8_t weights[4 * lanes];
  for (int i = 0; i < 4 * lanes; ++i)
    weights[i] = unknown(128 + (i % 2 == 0 ? even_weight : odd_weight));
  const auto four = std::int32_t((std::uint8_t(even) | std::uint8_t(odd) << 8U) * 0x10001U);
  const Ints sums = dot4(start_dots(-128 * 2 * (even + odd)), load_bytes(weights), unknown(four));
  return all_are(to_floats(sums), float(2 * (even * even_weight + odd * odd_weight)));
}

}  // namespace

extern "C" [[clang::export_name("isExact")]] bool is_exact() {
  // The largest sums that the kernels ask for, with weights and inputs of both signs.
  return rounds_once() && multiplies(64, 127, 64, 127) && multiplies(-127, 127, -1, 127) &&
         multiplies(127, -127, -127, 127) && multiplies(-100, -1, 27, -127);
}

}  // namespace gpt2::kernels::GPT2_ISA
