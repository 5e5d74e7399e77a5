// What the program's own symbol table knows, and the language does not tell.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace gpt2::emulator {

/// Every __shared__ variable, by the tag that prelude.hpp puts in its name.
std::vector<std::span<std::byte>> find_shared_variables();

std::string function_at(const void* address);

}  // namespace gpt2::emulator
