#include "doctor/causes.hpp"

#include <algorithm>

#include "base/units.hpp"

namespace gpt2::cuda {
namespace {

/// The oldest architecture that any toolkit builds us for.
constexpr int oldest_ever = 60;

std::string cards(int count) { return fmt::format("{} card{}", count, count == 1 ? "" : "s"); }

}  // namespace

std::string describe(const GpuReport& gpu) {
  const std::string smi = gpu.smi_index ? fmt::format("nvidia-smi {}, ", *gpu.smi_index) : "";
  if (!gpu.index) return fmt::format("{} ({}{})", gpu.name, smi, gpu.uuid);
  return fmt::format("cuda:{} ({}, {}{})", *gpu.index, gpu.name, smi, gpu.uuid);
}

std::string describe(std::span<const Process> users) {
  constexpr std::size_t most_named = 5;
  std::string text;
  for (const Process& user : users.first(std::min(users.size(), most_named))) {
    text += fmt::format("{}{} (pid {}{})", text.empty() ? "" : ", ",
                        user.name.empty() ? "a process" : user.name, user.id,
                        user.bytes ? ", " + format_bytes(*user.bytes) : "");
  }
  if (users.size() > most_named) text += fmt::format(" and {} more", users.size() - most_named);
  return text;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

namespace cause {

Verdict built_without_cuda() {
  return verdict_of(
      "built_without_cuda", "this build of libgpt2 was made without CUDA",
      "install the CUDA 12.9 toolkit (13 serves no card before the GTX 16 series), and "
      "build again with GPT2_CUDA on; ./run prints the command");
}

Verdict built_without_cudnn() {
  return verdict_of("built_without_cudnn", "this build of libgpt2 was made without cuDNN",
                    "for `cudnn`, build again with the headers of cuDNN and cudnn-frontend");
}

Verdict driver_too_old(int driver_version, int runtime_version) {
  const int major = runtime_version / 1000;
  const std::string wanted = major == 12   ? "release 525 or later"
                             : major == 13 ? "release 580 or later"
                                           : fmt::format("one for CUDA {}", major);
  const bool older_build_serves = major > 12 && driver_version >= 12000;
  return verdict_of(
      "driver_too_old",
      fmt::format("the NVIDIA driver runs CUDA up to {}, and this build uses CUDA {}",
                  cuda_version_text(driver_version), cuda_version_text(runtime_version)),
      fmt::format("update the driver to {}{}", wanted,
                  older_build_serves ? ", or build libgpt2 with CUDA 12" : ""));
}

Verdict stub_library(std::string_view file) {
  return verdict_of(
      "stub_library",
      "the CUDA toolkit's stub was loaded in place of the driver" + in_brackets(file),
      "take the stubs folder out of LD_LIBRARY_PATH, and remove any link to its libcuda.so");
}

Verdict module_mismatch(std::string_view file) {
  return verdict_of(
      "module_mismatch",
      fmt::format("the driver's library{} and its kernel module are of different releases",
                  in_brackets(file)),
      file.find("compat") != std::string_view::npos
          ? "take that compat folder out of the library path, so that the driver's own is used"
          : "reboot, which loads the module that came with the last driver update");
}

Verdict no_card() {
  return verdict_of(
      "no_card", "the NVIDIA driver finds no card",
      "see that nvidia-smi lists one; a container or a cluster job must be given a GPU");
}

Verdict card_unseen() {
  return verdict_of("no_card", "nvidia-smi lists a card that CUDA does not see",
                    "start the process again; a card in MIG mode needs an instance");
}

Verdict cards_hidden(std::string_view mask) {
  return verdict_of("cards_hidden", fmt::format("CUDA_VISIBLE_DEVICES=\"{}\" hides the card", mask),
                    "unset CUDA_VISIBLE_DEVICES, or list the card in it");
}

Verdict cards_mistyped(std::string_view mask, std::string_view entry) {
  return verdict_of(
      "cards_mistyped",
      fmt::format("in CUDA_VISIBLE_DEVICES=\"{}\", \"{}\" names no card or repeats one, and "
                  "CUDA reads no further",
                  mask, entry),
      "list numbers or UUIDs from nvidia-smi -L, with only commas between them: 0,1");
}

Verdict visibility_changed(std::string_view mask, int visible) {
  return verdict_of(
      "visibility_changed",
      fmt::format("CUDA sees {}, not what CUDA_VISIBLE_DEVICES=\"{}\" lists: the variable was "
                  "probably changed after CUDA had started",
                  cards(visible), mask),
      fmt::format("set CUDA_VISIBLE_DEVICES before the process starts{}",
                  visible > 0 ? ""
                              : "; if it was, see that this job may use the card, and that one "
                                "in MIG mode has an instance"));
}

Verdict index_out_of_range(int index, int visible, bool masked) {
  return verdict_of(
      "index_out_of_range",
      fmt::format("there is no cuda:{}: CUDA sees {}{}", index, cards(visible),
                  masked ? ", and numbers those in CUDA_VISIBLE_DEVICES from 0" : ""),
      visible == 1 ? "use cuda:0" : fmt::format("use one of cuda:0 to cuda:{}", visible - 1));
}

Verdict card_unserved(std::string_view card, int capability, int oldest, int runtime_version) {
  const int oldest_for_toolkit = runtime_version >= 13000 ? 75 : oldest_ever;
  if (capability >= oldest_for_toolkit) {
    return verdict_of(
        "built_for_other_cards",
        fmt::format("{} is sm_{}, and this build was made only for sm_{} and later", card,
                    capability, oldest),
        "build again on this machine with ./run, or with GPT2_CUDA_ARCHITECTURES left empty");
  }
  return verdict_of(
      "card_too_old",
      fmt::format("{} is sm_{}, and this build needs sm_{} or later", card, capability, oldest),
      capability >= oldest_ever
          ? "install the CUDA 12.9 toolkit, and build again; ./run prints the command"
          : fmt::format("use `device = cpu`: no build of libgpt2 serves a card before sm_{}{}",
                        oldest_ever, capability < 50 ? ", and this one needs CUDA 11" : ""));
}

Verdict card_prohibited(std::string_view card) {
  return verdict_of("card_busy", fmt::format("{} is set to refuse all compute work", card),
                    "choose another card, or have an administrator run nvidia-smi -c DEFAULT");
}

Verdict card_full(std::string_view card, std::uint64_t free_bytes, std::string_view users) {
  return verdict_of(
      "card_full",
      fmt::format("{} is full, with {} free{}", card, format_bytes(free_bytes), held_by(users)),
      "wait until memory is freed, or choose another card");
}

Verdict cuda_error(std::string_view what) {
  return verdict_of("cuda_error", fmt::format("CUDA did not start: {}", what),
                    "see whether nvidia-smi works; after a suspend or a driver crash, reboot");
}

}  // namespace cause
}  // namespace gpt2::cuda
