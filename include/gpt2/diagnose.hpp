// What this machine can run, and why not.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpt2/result.hpp"

namespace gpt2 {

struct Diagnosis {
  struct Verdict {
    std::string reason = "ok";  ///< A stable word. docs/troubleshooting.md lists them.
    std::string message = {};   ///< The cause, fit to show to a user.
    std::string fix = {};       ///< The next step. Empty where all is well.

    bool usable() const noexcept { return reason == "ok"; }
  };

  struct Library {
    std::string version = {};  ///< Empty if unknown, as is the next.
    std::string file = {};
    Verdict verdict = {};
  };

  struct Process {
    unsigned id = 0;
    std::string name = {};  ///< Empty if the system keeps it from us.
    std::optional<std::uint64_t> bytes = {};
  };

  struct Gpu {
    std::optional<int> index = {};      ///< For `Options::gpu`. None if CUDA does not see the card.
    std::optional<int> smi_index = {};  ///< nvidia-smi's, which need not be the same.
    std::string name = {};
    std::string uuid = {};
    int capability = 0;  ///< 75 is sm_75. 0 if unknown.
    std::uint64_t total_bytes = 0;
    std::optional<std::uint64_t> free_bytes = {};
    std::vector<Process> users = {};  ///< Other processes, the largest first.
    Verdict verdict = {};
  };

  Verdict cpu = {};
  std::string isa = {};  ///< The CPU kernels that an engine would take: "avx2".
  int cores = 0;         ///< Physical ones that this process may use.
  std::uint64_t free_bytes = 0;

  Verdict cuda = {};            ///< Whether `Device::cuda` would find a card and cuBLAS.
  std::optional<int> gpu = {};  ///< The card that it would take.
  Library driver = {};          ///< Its version is the newest CUDA that it runs.
  Library runtime = {};         ///< Linked in, so it has no file.
  Library cublas = {};
  Library cudnn = {};  ///< Needed only for `Options::cudnn`.
  Library nvml = {};   ///< Gives free memory and users. Its version is the driver's release.
  std::vector<Gpu> gpus = {};
};

/// Examines the machine for an engine with this `Options::gpu`. It starts CUDA, which fixes the
/// cards that are visible, and loads NVIDIA's libraries for good. It takes no memory on any card
/// and computes nothing there: `Engine::open` tests the card itself.
Result<Diagnosis> diagnose(std::optional<int> gpu = {}) noexcept;

}  // namespace gpt2
