// Takes the place of kernels.cpp for an instruction set that differs from AVX2 in the int8 dot
// product alone. It borrows the other kernels, which would otherwise add 60 KB each time.
#include "kernels/cpu/bound.hpp"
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
  multiply_with(matrix.split ? add_split_groups : add_groups<Int8Groups>, matrix, inputs, product);
}

inline void bound_any(const Matrix& matrix, const Inputs& inputs, const Product& product) {
  (product.rows < least_own_rows ? avx2::table.bound : bound)(matrix, inputs, product);
}

constinit const Kernels table = {
    .name = isa_name,
    .int8_rate = int8_rate,
    .float_rate = float_rate,
    .pack = borrowed<&Kernels::pack>,
    .split = borrowed<&Kernels::split>,
    .unpack = borrowed<&Kernels::unpack>,
    .prepare = borrowed<&Kernels::prepare>,
    .multiply = multiply_any,
    .bound = bound_any,
    .multiply_quarters = borrowed<&Kernels::multiply_quarters>,
    .store_kv = borrowed<&Kernels::store_kv>,
    .attend = borrowed<&Kernels::attend>,
    .largest_magnitude = borrowed<&Kernels::largest_magnitude>,
    .find_above = borrowed<&Kernels::find_above>,
    .reaching = borrowed<&Kernels::reaching>,
    .weigh = borrowed<&Kernels::weigh>,
    .tally = borrowed<&Kernels::tally>,
    .score = borrowed<&Kernels::score>,
    .entropy = borrowed<&Kernels::entropy>,
    .log = borrowed<&Kernels::log>,
};

}  // namespace gpt2::kernels::GPT2_ISA
