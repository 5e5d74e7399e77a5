// Between a converted file's plain rows and one block of the kernels' panels. No value changes.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/kernels.hpp"
#include "model/weights.hpp"

namespace gpt2::cpu {

/// The scratch that `int8_rows_in` needs.
std::size_t int8_rows_floats(int groups);
/// Room for the rows of one block of `matrix`.
model::Int8Rows int8_rows_in(std::span<float> scratch, const kernels::Matrix& matrix);

void copy_into_block(const model::Int8Rows& from, const kernels::Matrix& to, int block);
void copy_from_block(const kernels::Matrix& from, int block, const model::Int8Rows& to);

}  // namespace gpt2::cpu
