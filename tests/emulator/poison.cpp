#include "emulator/poison.hpp"

#include <cstdint>

namespace gpt2::emulator {
namespace {

/// 0x7FF5 in each aligned pair, in a form that compilers vectorise.
std::byte poison_at(unsigned char address) { return std::byte(address % 2 == 0 ? 0xF5 : 0x7F); }

}  // namespace

void poison(std::span<std::byte> bytes) {
  auto address = static_cast<unsigned char>(reinterpret_cast<std::uintptr_t>(bytes.data()));
  for (std::byte& byte : bytes) byte = poison_at(address++);
}

bool is_poison(std::span<const std::byte> bytes) {
  auto address = static_cast<unsigned char>(reinterpret_cast<std::uintptr_t>(bytes.data()));
  std::byte difference{};
  for (const std::byte byte : bytes) difference |= byte ^ poison_at(address++);
  return difference == std::byte{};
}

}  // namespace gpt2::emulator
