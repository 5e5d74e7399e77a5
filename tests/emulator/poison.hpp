// What memory holds before it is written: a NaN in f16 and in f32, and a wild index.
#pragma once

#include <cstddef>
#include <span>

namespace gpt2::emulator {

/// These two are hidden from the sanitizers, as the size of a symbol may count its red zone.
void poison(std::span<std::byte> bytes);
bool is_poison(std::span<const std::byte> bytes);

}  // namespace gpt2::emulator
