// The cards as nvidia-smi sees them. NVML ignores CUDA_VISIBLE_DEVICES and needs no context.
#pragma once

#include <vector>

#include "doctor/causes.hpp"

namespace gpt2::cuda {

struct NvmlReport {
  enum class State { ready, absent, module_not_loaded, module_mismatch };

  State state = State::absent;
  Diagnosis::Library library = {};
  std::vector<GpuReport> gpus = {};  ///< In nvidia-smi's order, with no `index` and no verdict.
  /// Of each of them: whether a process holds it for compute work, and does not share it.
  std::vector<bool> computing = {};
};

/// Where NVML is missing or fails, the report has no cards and says why.
NvmlReport read_nvml();

}  // namespace gpt2::cuda
