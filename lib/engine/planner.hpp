// Chooses the sizes that fit the budget, from a model's headers alone.
#pragma once

#include <cstdint>
#include <string>

#include "engine/blueprint.hpp"

namespace gpt2::engine {

class Planner {
 public:
  Planner(const Blueprint& blueprint, const Options& options);

  Plan measure(const model::Capacity& capacity, Precision precision) const;
  /// The bytes that run one request.
  std::uint64_t minimum(int context, Precision precision) const;
  /// Grows from the least that runs, spending first on what gains the most.
  model::Capacity fit(int context, std::uint64_t limit) const;
  /// Why `least` does not fit, and the settings that would.
  std::string refusal(const Plan& least, std::uint64_t limit, std::uint64_t usable) const;

 private:
  const Blueprint& blueprint_;
  const Options& options_;
  std::uint64_t engine_bytes_;  ///< What the engine holds beside its arena and its back end.
};

}  // namespace gpt2::engine
