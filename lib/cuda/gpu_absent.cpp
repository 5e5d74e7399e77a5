// Stands in for the back end in a build without a CUDA toolkit.
#include "base/failure.hpp"
#include "cuda/gpu.hpp"

namespace gpt2::cuda {

std::unique_ptr<Gpu> Gpu::make(const Card& /*card*/, const model::Config& /*config*/,
                               bool /*cudnn*/) {
  choose_card({});  // It fails, and says why.
  fail(ErrorCode::internal, "a build without CUDA found a card");
}

}  // namespace gpt2::cuda
