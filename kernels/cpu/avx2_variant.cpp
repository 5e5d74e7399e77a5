// Takes the place of kernels.cpp for an instruction set that differs from AVX2 in the int8 dot
// product alone. It borrows the other kernels, which would otherwise add 60 KB each time.
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/multiply.hpp"

namespace gpt2::kernels::GPT2_ISA {

template <auto Kernel, class... Arguments>
auto borrowed(Arguments... arguments) {
  return (avx2::table.*Kernel)(arguments...);
}

inline void multiply_any(const Matrix& matrix, const Inputs& inputs, const Product& product) {
  if (matrix.format != Format::int8 || product.rows < least_own_rows) {
    return avx2::table.multiply(matrix, inputs, product);
  }
  multiply_with(add_groups<Int8Groups>, matrix, inputs, product);
}

constinit const Kernels table = {
    .name = isa_name,
    .int8_rate = int8_rate,
    .float_rate = float_rate,
    .pack = borrowed<&Kernels::pack>,
    .unpack = borrowed<&Kernels::unpack>,
    .prepare = borrowed<&Kernels::prepare>,
    .multiply = multiply_any,
    .store_kv = borrowed<&Kernels::store_kv>,
    .attend = borrowed<&Kernels::attend>,
    .largest_magnitude = borrowed<&Kernels::largest_magnitude>,
    .find_above = borrowed<&Kernels::find_above>,
    .weigh = borrowed<&Kernels::weigh>,
    .tally = borrowed<&Kernels::tally>,
    .score = borrowed<&Kernels::score>,
    .entropy = borrowed<&Kernels::entropy>,
    .log = borrowed<&Kernels::log>,
};

}  // namespace gpt2::kernels::GPT2_ISA
