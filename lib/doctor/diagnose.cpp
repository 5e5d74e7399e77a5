#include "gpt2/diagnose.hpp"

#include "base/failure.hpp"
#include "base/machine.hpp"
#include "cpu/backend.hpp"
#include "doctor/causes.hpp"
#include "doctor/nvml.hpp"
#include "doctor/survey.hpp"

namespace gpt2 {
namespace cuda {
namespace {

std::string users_of(const Card& card) {
  for (const GpuReport& gpu : read_nvml().gpus) {
    if (gpu.uuid == card.uuid) return describe(gpu.users);
  }
  return card.users;
}

}  // namespace

Card choose_card(std::optional<int> index) {
  Diagnosis found = survey_cards(index);
  // A run that goes on to take the CPU should not pay for loading cuBLAS.
  if (found.cuda.usable()) survey_cublas(found);
  if (!found.cuda.usable()) throw Unusable(found.cuda);

  const GpuReport& gpu = found.gpus.at(*found.gpu);
  Card card;
  card.index = *found.gpu;
  card.description = describe(gpu);
  card.capability = gpu.capability;
  card.total_bytes = gpu.total_bytes;
  card.free_bytes = gpu.free_bytes;
  card.users = describe(gpu.users);
  card.uuid = gpu.uuid;
  card.find_users = users_of;
  return card;
}

}  // namespace cuda

Result<Diagnosis> diagnose(std::optional<int> gpu) noexcept {
  return guarded([&] {
    // Read first, as the libraries take some.
    const std::uint64_t free_bytes = free_memory();
    Diagnosis found = cuda::survey_cards(gpu);
    cuda::survey_cublas(found);
    cuda::survey_cudnn(found);

    found.cores = usable_cores();
    found.free_bytes = free_bytes;
    try {
      found.isa = cpu::choose_kernels().name;
    } catch (const Failure& failure) {
      found.cpu = {"isa_unavailable", failure.what(), "unset GPT2_ISA"};
    }
    return found;
  });
}

}  // namespace gpt2
