// Chooses the sizes that fit the budget, from a model's headers alone.
#pragma once

#include <cstdint>
#include <string>

#include "gpt2/options.hpp"
#include "load/loader.hpp"

namespace gpt2::engine {

/// What a budget is for: a model and an engine on it, or one of the two.
enum class Scope { model, engine, both };

struct Sizing {
  Plan plan;
  model::Capacity capacity;
};

class Planner {
 public:
  /// `loader` is the model's, or null for the scope `engine`. The arguments must outlive this.
  Planner(Scope scope, const load::Model& model, const load::Loader* loader,
          const Options& options);

  /// Against the budget and what the device has free now. If nothing fits, the plan is the least
  /// that would run, and has the refusal.
  Sizing fit() const;

 private:
  Plan measure(const load::Model& model, const model::Capacity& capacity) const;
  std::uint64_t minimum(int context, Precision precision) const;
  model::Capacity grow(std::uint64_t limit) const;
  std::string refusal(const Plan& least, std::uint64_t limit, std::uint64_t usable) const;
  std::string remedies(std::uint64_t limit) const;

  Scope scope_;
  const load::Model& model_;
  const load::Loader* loader_;
  const Options& options_;
  int context_;
  int threads_;
};

}  // namespace gpt2::engine
