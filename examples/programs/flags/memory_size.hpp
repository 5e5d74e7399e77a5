#pragma once

#include <cstdint>
#include <string>

namespace cli {

/// One of the two is set, or neither for no budget.
struct MemorySize {
  std::uint64_t bytes = 0;
  double share_of_free = 0;
};

/// "200M", "1.5G", "512MiB" and "4gb" are all in powers of 1024. "80%" is a share of what is free.
MemorySize parse_memory_size(const std::string& text);

}  // namespace cli
