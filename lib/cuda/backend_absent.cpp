// Stands in for the back end in a build without a CUDA toolkit.
#include "cuda/backend.hpp"

namespace gpt2::cuda {

std::unique_ptr<model::Hardware> make_hardware(const Card& /*card*/,
                                               const model::Config& /*config*/, bool /*cudnn*/,
                                               const kernels::Kernels& /*kernels*/) {
  fail(ErrorCode::device,
       "this build of libgpt2 was made without CUDA, so it cannot plan for a card\n  install the "
       "CUDA toolkit, and build again with GPT2_CUDA on");
}

}  // namespace gpt2::cuda
