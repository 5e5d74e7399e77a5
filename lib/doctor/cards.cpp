#include "doctor/cards.hpp"

#include "doctor/causes.hpp"
#include "doctor/nvml.hpp"
#include "doctor/survey.hpp"

namespace gpt2::cuda {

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
  return card;
}

std::string users_of(const Card& card) {
  for (const GpuReport& gpu : read_nvml().gpus) {
    if (gpu.uuid == card.uuid) return describe(gpu.users);
  }
  return card.users;
}

}  // namespace gpt2::cuda
