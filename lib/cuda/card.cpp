#include "cuda/card.hpp"

namespace gpt2::cuda {
namespace {

std::string word_for(cause::Package package, std::string_view fault) {
  return fmt::format("{}_{}", package == cause::Package::cublas ? "cublas" : "cudnn", fault);
}

std::string name_of(cause::Package package, int cuda_major) {
  return package == cause::Package::cublas
             ? fmt::format("cuBLAS {}", cuda_major)
             : fmt::format("cuDNN {} for CUDA {}", cudnn_major, cuda_major);
}

std::string how_to_install(cause::Package package, int cuda_major) {
#ifdef _WIN32
  constexpr const char* search_path = "PATH";
#else
  constexpr const char* search_path = "LD_LIBRARY_PATH";
#endif
  return fmt::format("install {}, and put its folder first in {}{}", name_of(package, cuda_major),
                     search_path, package == cause::Package::cudnn ? "; or leave out `cudnn`" : "");
}

}  // namespace

Unusable::Unusable(Verdict verdict)
    : Failure({ErrorCode::device, fmt::format("{}\n  {}", verdict.message, verdict.fix)}),
      verdict_(std::move(verdict)) {}

namespace cause {

/// Braces around three new strings would leak with g++ 11, if the second or third throws.
Verdict verdict_of(std::string reason, std::string message, std::string fix) {
  return {std::move(reason), std::move(message), std::move(fix)};
}

std::string held_by(std::string_view users) {
  return users.empty() ? "" : fmt::format("; it is held by {}", users);
}

std::string in_brackets(std::string_view text) {
  return text.empty() ? "" : fmt::format(" ({})", text);
}

Verdict no_driver(std::string_view evidence) {
  return verdict_of(
      "no_driver", "no NVIDIA driver was found" + in_brackets(evidence),
      "if there is an NVIDIA card, install its driver and reboot; a container needs --gpus all");
}

Verdict card_busy(std::string_view card, std::string_view users) {
  return verdict_of("card_busy",
                    fmt::format("{} is busy, in exclusive mode{}", card, held_by(users)),
                    "wait until it is free, or choose another card");
}

Verdict library_missing(Package package, int cuda_major, std::string_view evidence) {
  return verdict_of(
      word_for(package, "missing"),
      fmt::format("{} cannot be loaded{}", name_of(package, cuda_major), in_brackets(evidence)),
      how_to_install(package, cuda_major));
}

Verdict library_version(Package package, int cuda_major, std::string_view found) {
  return verdict_of(
      word_for(package, "version"),
      fmt::format("this build needs {}, and found {}", name_of(package, cuda_major), found),
      how_to_install(package, cuda_major));
}

}  // namespace cause
}  // namespace gpt2::cuda
