#include "base/units.hpp"

#include <spdlog/fmt/fmt.h>

namespace gpt2 {

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::uint64_t kib = 1024;
  if (bytes < kib) return fmt::format("{} bytes", bytes);
  if (bytes < kib * kib) return fmt::format("{} KiB", divide_up(bytes, kib));
  const std::uint64_t mib = divide_up(bytes, kib * kib);
  if (mib < kib) return fmt::format("{} MiB", mib);
  const std::uint64_t hundredths = divide_up(mib * 100, kib);
  return fmt::format("{}.{:02} GiB", hundredths / 100, hundredths % 100);
}

}  // namespace gpt2
