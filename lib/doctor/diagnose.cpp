#include "gpt2/diagnose.hpp"

#include "base/failure.hpp"
#include "base/machine.hpp"
#include "cpu/isa.hpp"
#include "doctor/survey.hpp"

namespace gpt2 {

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
