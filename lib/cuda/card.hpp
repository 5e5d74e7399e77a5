// A card, and the back end's own reasons to refuse one. lib/doctor has the other reasons.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/failure.hpp"
#include "gpt2/diagnose.hpp"

namespace gpt2::cuda {

struct Card {
  int index = 0;            ///< CUDA's, among the cards that are visible.
  std::string description;  ///< "cuda:0 (NVIDIA GeForce GTX 1650, nvidia-smi 2, GPU-5c1e…)"
  int capability = 0;       ///< 75 is sm_75.
  std::uint64_t total_bytes = 0;
  std::optional<std::uint64_t> free_bytes;  ///< NVML's figure, where there is NVML.
  std::string users;  ///< The other processes on it: "python (pid 812, 3.1 GiB), …". May be empty.
  std::string uuid = {};
  /// Finds `users` as they are now. May be null.
  std::string (*find_users)(const Card& card) = nullptr;

  std::string current_users() const { return find_users != nullptr ? find_users(*this) : users; }
};

/// The major version of cuDNN that we call. That of cuBLAS follows the CUDA toolkit.
inline constexpr int cudnn_major = 9;

using Verdict = Diagnosis::Verdict;

/// A failure as `device` that keeps its parts, for `diagnose`.
class Unusable : public Failure {
 public:
  explicit Unusable(Verdict verdict);
  const Verdict& verdict() const noexcept { return verdict_; }

 private:
  Verdict verdict_;
};

/// Each gives a reason's stable word, its cause and its fix. A `card` is its description.
namespace cause {

Verdict no_driver(std::string_view evidence);
Verdict card_busy(std::string_view card, std::string_view users);

enum class Package { cublas, cudnn };
Verdict library_missing(Package package, int cuda_major, std::string_view evidence);
Verdict library_version(Package package, int cuda_major, std::string_view found);

// Helpers for writing a verdict.
Verdict verdict_of(std::string reason, std::string message, std::string fix);
std::string held_by(std::string_view users);
std::string in_brackets(std::string_view text);

}  // namespace cause
}  // namespace gpt2::cuda
