// What this process may really use: a container's limits count, not just the hardware.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace gpt2 {

/// `root` is put before /proc and /sys, so that tests can describe a Linux machine.
std::uint64_t free_memory(const std::string& root = "");
int usable_cores(const std::string& root = "");

void prefer_huge_pages(std::span<std::byte> memory) noexcept;

}  // namespace gpt2
