// The reasons why a GPU is not used, beyond those of cuda/card.hpp.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/card.hpp"
#include "gpt2/diagnose.hpp"

namespace gpt2::cuda {

using GpuReport = Diagnosis::Gpu;
using Process = Diagnosis::Process;

/// "cuda:0 (NVIDIA GeForce GTX 1650, nvidia-smi 2, GPU-5c1e…)"
std::string describe(const GpuReport& gpu);
/// "python (pid 812, 3.10 GiB), …"
std::string describe(std::span<const Process> users);
/// "12.9" for 12090.
std::string cuda_version_text(int version);

/// A `card` is its description, and `mask` the value of CUDA_VISIBLE_DEVICES.
namespace cause {

Verdict built_without_cuda();
Verdict built_without_cudnn();
Verdict driver_too_old(int driver_version, int runtime_version);
Verdict stub_library(std::string_view file);
Verdict module_mismatch(std::string_view file);
Verdict no_card();
Verdict card_unseen();
Verdict cards_hidden(std::string_view mask);
Verdict cards_mistyped(std::string_view mask, std::string_view entry);
Verdict visibility_changed(std::string_view mask, int visible);
Verdict index_out_of_range(int index, int visible, bool masked);
/// For a card before `oldest`, the first architecture of this build.
Verdict card_unserved(std::string_view card, int capability, int oldest, int runtime_version);
Verdict card_prohibited(std::string_view card);
Verdict card_full(std::string_view card, std::uint64_t free_bytes, std::string_view users);
Verdict cuda_error(std::string_view what);

}  // namespace cause

}  // namespace gpt2::cuda
