// A card, as the planner sees it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "doctor/cards.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"
#include "model/stages.hpp"

namespace gpt2::cuda {

class Gpu {
 public:
  /// Leaves the card alone. For one without memory, it can only plan. Fails as `device` for a model
  /// that the kernels cannot run.
  static std::unique_ptr<Gpu> make(const Card& card, const model::Config& config, bool cudnn);
  virtual ~Gpu() = default;

  virtual const Card& card() const = 0;

  /// Makes the context, and opens the libraries.
  virtual void start() = 0;
  /// Until it is started, these two are estimates. Without a card, nobody knows what is free.
  virtual std::optional<std::uint64_t> free_bytes() const = 0;
  virtual std::uint64_t driver_bytes() const = 0;

  /// It can be loaded if it is made after `start`, and may outlive this. `network` must live until
  /// then. `kernels` convert the weights.
  virtual std::unique_ptr<model::Backend> make_backend(const model::Network& network,
                                                       Precision precision,
                                                       const kernels::Kernels& kernels) const = 0;
};

}  // namespace gpt2::cuda
