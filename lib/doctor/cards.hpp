// Which cards there are, and whether we can run on them. Nothing here creates a CUDA context.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpt2::cuda {

struct Card {
  int index = 0;            ///< CUDA's, among the cards that are visible.
  std::string description;  ///< "cuda:0 (NVIDIA GeForce GTX 1650, nvidia-smi 2, GPU-5c1e…)"
  int capability = 0;       ///< 75 is sm_75.
  std::uint64_t total_bytes = 0;
  std::optional<std::uint64_t> free_bytes;  ///< NVML's figure, where there is NVML.
  std::string users;  ///< The other processes on it: "python (pid 812, 3.1 GiB), …". May be empty.
  std::string uuid = {};
};

/// The card with this index, or else the usable one with the most free memory. Fails as `device`,
/// with the cause on one line and the fix on the next. A card is usable only with cuBLAS.
Card choose_card(std::optional<int> index);

/// `Card::users` as they are now.
std::string users_of(const Card& card);

}  // namespace gpt2::cuda
