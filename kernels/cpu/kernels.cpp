// Compiled once for each instruction set, with GPT2_ISA as its name.
#include "kernels/cpu/kernels.hpp"

#include "kernels/cpu/attention.hpp"
#include "kernels/cpu/bound.hpp"
#include "kernels/cpu/logits.hpp"
#include "kernels/cpu/multiply.hpp"
#include "kernels/cpu/pack.hpp"
#include "kernels/cpu/prepare.hpp"

namespace gpt2::kernels::GPT2_ISA {

constinit const Kernels table = {
    .name = isa_name,
    .int8_rate = int8_rate,
    .float_rate = float_rate,
    .pack = pack,
    .split = split,
    .unpack = unpack,
    .prepare = prepare,
    .multiply = multiply,
    .bound = bound,
    .multiply_quarters = multiply_quarters,
    .store_kv = store_kv,
    .attend = attend,
    .largest_magnitude = largest_magnitude,
    .find_above = find_above,
    .reaching = reaching,
    .weigh = weigh,
    .tally = tally,
    .score = score,
    .entropy = entropy,
    .log = log,
};

}  // namespace gpt2::kernels::GPT2_ISA
