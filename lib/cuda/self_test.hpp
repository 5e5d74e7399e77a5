// Runs a tiny model on the card and on the CPU: first by the plain path, then with each fast path.
#pragma once

#include <optional>

#include "cuda/paths.hpp"
#include "model/backend.hpp"

namespace gpt2::cuda {

/// A back end on a card. Its results do not show whether it guessed a batch rightly, so it tells.
class GuessingBackend : public model::Backend {
 public:
  /// Whether the batch that was last begun had already been queued.
  virtual bool guessed_right() const noexcept = 0;
};

class SelfTest {
 public:
  /// It covers what an engine of this capacity can use, and takes less memory than that engine.
  /// Without a capacity it covers everything. The hardware must outlive it.
  SelfTest(const model::Hardware& gpu, const model::Config& config, Precision precision,
           const std::optional<model::Capacity>& capacity);

  /// The most that it takes of the card's memory.
  std::uint64_t card_bytes() const;

  /// `paths` is what the hardware's new back ends follow. This switches off those that fail, and
  /// fails as `device` if the plain path does.
  void run(FastPaths& paths, const kernels::Kernels& kernels, const Log& log) const;

 private:
  const model::Hardware& gpu_;
  model::Network network_;
  Precision precision_;
  model::Capacity capacity_;
};

/// A network of any shape whose weights are noise. They take no memory until they are read.
model::Network noise_network(const model::Config& config);

}  // namespace gpt2::cuda
