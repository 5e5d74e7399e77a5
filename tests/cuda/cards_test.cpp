// The choice among cards that CUDA has enumerated. tests/programs/test_doctor.py has the rest.
#include <cstdlib>

#include "base/failure.hpp"
#include "cuda/status.hpp"
#include "doctor/causes.hpp"
#include "doctor/survey.hpp"
#include "emulator/libraries.hpp"
#include "emulator/machine.hpp"
#include "gpt2/diagnose.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using cuda::choose_card;
using emulator::Machine;
using emulator::mib;

/// The emulator shows its cards whatever a variable says, as CUDA does once it has started.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

/// The doctor's verdict, which must be the engine's too.
Diagnosis::Verdict refusal(std::optional<int> index = {}) {
  const Diagnosis found = *diagnose(index);
  const auto card = guarded([&] { return choose_card(index); });
  REQUIRE(!card);
  CHECK(card.error().code == ErrorCode::device);
  CHECK(card.error().message == found.cuda.message + "\n  " + found.cuda.fix);
  CHECK(!found.gpu);
  return found.cuda;
}

Error error_of(cudaError_t status, const cuda::Card& card) {
  return guarded([&] {
           cuda::check(status, card, "testing");
           return true;
         })
      .error();
}

TEST_CASE("the usable card with the most free memory is chosen, with no context", "[emulator]") {
  const Machine machine({{.memory_bytes = 16384 * mib, .others_bytes = 14336 * mib},
                         {.capability = 37, .memory_bytes = 12288 * mib},
                         {.name = "Small", .capability = 120, .others_bytes = 1024 * mib}});
  const cuda::Card card = choose_card({});
  CHECK(card.index == 2);
  CHECK(card.description ==
        "cuda:2 (Small, nvidia-smi 0, GPU-03030303-0303-0303-0303-030303030303)");
  CHECK(card.capability == 120);
  CHECK(card.total_bytes == 4096 * mib);
  CHECK(card.free_bytes == 3072 * mib);
  CHECK(card.users == "python3 (pid 5000000, 1.00 GiB)");
  CHECK(choose_card(0).free_bytes == 2048 * mib);

  const Diagnosis found = *diagnose();
  CHECK(found.gpu == 2);
  REQUIRE(found.gpus.size() == 3);
  CHECK(found.gpus[0].verdict.usable());
  CHECK(found.gpus[1].verdict.reason == "card_too_old");
  CHECK(emulator::contexts() == 0);
}

TEST_CASE("a card is too old only if the build's toolkit cannot compile for it", "[emulator]") {
  CHECK(cuda::cause::card_unserved("GTX 1650", 75, 86, 13000).reason == "built_for_other_cards");
  CHECK(cuda::cause::card_unserved("GTX 1050 Ti", 61, 75, 12090).reason == "built_for_other_cards");
  const auto pascal = cuda::cause::card_unserved("GTX 1050 Ti", 61, 75, 13000);
  CHECK(pascal.reason == "card_too_old");
  CHECK_THAT(pascal.fix, ContainsSubstring("CUDA 12.9"));
}

TEST_CASE("without NVML the largest card is chosen", "[emulator]") {
  const Machine machine({{}, {.name = "Large", .memory_bytes = 8192 * mib}, {}});
  const emulator::StandIn broken("libnvidia-ml.so", {});
  const cuda::Card card = choose_card({});
  CHECK(card.description == "cuda:1 (Large, GPU-02020202-0202-0202-0202-020202020202)");
  CHECK(!card.free_bytes);
  CHECK(diagnose()->nvml.verdict.reason == "nvml_missing");
}

TEST_CASE("a card that was asked for is never exchanged for a better one", "[emulator]") {
  const Machine machine({{}, {.capability = 50}, {.others_bytes = 4000 * mib}});
  CHECK(refusal(1).reason == "card_too_old");
  CHECK_THAT(refusal(1).message, ContainsSubstring("is sm_50, and this build needs sm_"));
  CHECK(refusal(2).reason == "card_full");
  CHECK_THAT(refusal(2).message, ContainsSubstring("96 MiB free; it is held by python3 (pid"));
  for (const int index : {3, -1}) {
    CHECK(refusal(index).reason == "index_out_of_range");
    CHECK(refusal(index).fix == "use one of cuda:0 to cuda:2");
  }
}

TEST_CASE("where no card is usable, one that is only full is named first", "[emulator]") {
  const Machine machine({{.capability = 37}, {.others_bytes = 4000 * mib}});
  CHECK(refusal().reason == "card_full");
}

TEST_CASE("an exclusive card is busy only while another process has it", "[emulator]") {
  const Machine machine({{.others_bytes = mib, .mode = cudaComputeModeExclusiveProcess},
                         {.mode = cudaComputeModeProhibited},
                         {.memory_bytes = 1024 * mib, .mode = cudaComputeModeExclusiveProcess}});
  CHECK(refusal(0).reason == "card_busy");
  CHECK_THAT(refusal(0).message, ContainsSubstring("held by python3"));
  CHECK(refusal(1).reason == "card_busy");
  CHECK(choose_card({}).index == 2);
}

TEST_CASE("a card on which this process has a context needs no room for another", "[emulator]") {
  const Machine machine({emulator::Card{.memory_bytes = 180 * mib}});
  CHECK(refusal().reason == "card_full");
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  CHECK(choose_card({}).index == 0);
}

TEST_CASE("a list of visible cards that CUDA did not obey is refused", "[emulator]") {
  const Machine machine({{}, {}});
  for (const char* late : {"", "-1", "1", "GPU-0202,GPU-0101"}) {
    const Variable mask("CUDA_VISIBLE_DEVICES", late);
    CHECK(refusal().reason == "visibility_changed");
  }
  for (const char* obeyed : {"0,1", "1, 0", "0,1,-1", "GPU-0101,GPU-0202"}) {
    const Variable mask("CUDA_VISIBLE_DEVICES", obeyed);
    CHECK(diagnose()->cuda.usable());
  }

  // The emulated nvidia-smi calls CUDA's first card 1.
  const Variable order("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  for (const auto& [list, reason] : {std::pair("1,0", "ok"), {"0,1", "visibility_changed"}}) {
    const Variable mask("CUDA_VISIBLE_DEVICES", list);
    CHECK(diagnose()->cuda.reason == reason);
  }
}

TEST_CASE("a mistyped entry is blamed for the cards after it, and no others", "[emulator]") {
  const Machine machine;
  const Variable mask("CUDA_VISIBLE_DEVICES", "0,l");
  CHECK(choose_card({}).index == 0);
  CHECK(refusal(1).reason == "cards_mistyped");
}

TEST_CASE("without a fitting cuBLAS no card is usable", "[emulator]") {
  const Machine machine;
  const emulator::StandIn impostor("libcublas.so", {});
  CHECK(refusal().reason == "cublas_version");
}

TEST_CASE("an error says whether CUDA has survived it", "[emulator]") {
  const Machine machine({emulator::Card{.others_bytes = 512 * mib}});
  const cuda::Card card = choose_card({});
  for (const int number : {700, 702, 716, 719, 1, 209, 222, 701}) {
    const auto status = static_cast<cudaError_t>(number);
    const bool fatal = number >= 700 && number != 701;
    const Error error = error_of(status, card);
    CHECK(error.code == ErrorCode::device);
    CHECK_THAT(error.message, ContainsSubstring(card.description + " failed while testing"));
    CHECK(cuda::is_fatal(status) == fatal);
    CHECK((error.message.find("until the process restarts") != std::string::npos) == fatal);
  }
  const Error full = error_of(cudaErrorMemoryAllocation, card);
  CHECK(full.code == ErrorCode::out_of_memory);
  CHECK_THAT(full.message, ContainsSubstring("python3 (pid 5000000, 512 MiB)"));
  CHECK_THAT(error_of(cudaErrorDevicesUnavailable, card).message, ContainsSubstring("is busy"));
}

}  // namespace
}  // namespace gpt2::test
