// Chooses the device, and makes the plan for it.
#pragma once

#include <memory>
#include <string>

#include "cuda/gpu.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/source.hpp"
#include "gpt2/options.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

/// All that is known before anything large is read or allocated.
class Blueprint {
 public:
  /// A plan may be for a card that is not there. `options` must outlive the blueprint.
  enum class Purpose { plan, open };
  Blueprint(const Location& location, const Options& options, Purpose purpose);

  /// Starts the GPU, if there is one, tests it, and plans anew against what it then has free. Fails
  /// if the plan does not fit.
  void warm_up();
  /// Plans for the CPU instead, if the options allow that. Else it fails with `why`.
  void fall_back(const Error& why);
  void require_fit() const;
  std::unique_ptr<model::Backend> make_backend(Precision precision) const;

  formats::Checkpoint model;
  const kernels::Kernels& kernels;
  int threads;
  std::unique_ptr<cuda::Gpu> gpu;  ///< Null for the CPU.
  std::string why_cpu;             ///< If `Device::automatic` chose it.

  Plan plan;
  model::Capacity capacity;

 private:
  void choose_gpu(Purpose purpose);
  void fit();
  bool may_fall_back() const;

  const Options& options_;
};

}  // namespace gpt2::engine
