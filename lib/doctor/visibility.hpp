// CUDA_VISIBLE_DEVICES, read as the driver reads it, to explain what CUDA does not see.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doctor/nvml.hpp"

namespace gpt2::cuda {

class Visibility {
 public:
  /// Takes the variable as it is now.
  explicit Visibility(const NvmlReport& nvml);

  bool is_set() const { return mask_.has_value(); }
  bool is_mistyped() const { return mistyped_.has_value(); }

  /// Why a card is left out, given that the variable is set.
  Verdict why_hidden() const;

  /// Usable unless the variable cannot have given these cards. Its numbers are in CUDA's own order,
  /// so unless that is the bus's, only their count can tell.
  Verdict check(std::span<const GpuReport> visible) const;

 private:
  struct Entry {
    std::optional<int> number;
    std::string uuid_start;  ///< Empty for a number and for a MIG instance.
  };

  bool contradicts(const Entry& entry, const GpuReport& gpu) const;

  std::optional<std::string> mask_;
  std::vector<Entry> entries_;  ///< Up to the first that names no card.
  std::optional<std::string> mistyped_;
  bool in_bus_order_ = false;
  bool names_known_cards_ = false;
};

}  // namespace gpt2::cuda
