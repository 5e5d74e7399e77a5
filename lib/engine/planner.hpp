// Chooses the sizes that fit the budget, from a model's headers alone.
#pragma once

#include <memory>

#include "base/source.hpp"
#include "gpt2/options.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"
#include "model/model.hpp"

namespace gpt2::engine {

/// All that is known before anything large is read or allocated.
struct Blueprint {
  Blueprint(const Location& location, const Options& options);

  model::Model model;
  const kernels::Kernels& kernels;
  std::unique_ptr<model::Backend> backend;

  Plan plan;
  model::Capacity capacity;
  std::uint64_t arena_bytes = 0;
};

}  // namespace gpt2::engine
