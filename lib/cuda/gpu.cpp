#include "cuda/gpu.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "cuda/backend.hpp"
#include "cuda/session.hpp"
#include "kernels/cuda/kernels.hpp"

namespace gpt2::cuda {
namespace {

std::uint64_t less(std::uint64_t bytes, std::uint64_t taken) {
  return bytes - std::min(bytes, taken);
}

class CudaGpu final : public Gpu {
 public:
  CudaGpu(Card card, bool cudnn) : target_{.card = std::move(card), .cudnn = cudnn} {}

  const Card& card() const override { return target_.card; }
  void start() override { target_.session = std::make_shared<Session>(card()); }

  std::optional<std::uint64_t> free_bytes() const override {
    if (target_.session) return target_.session->free_bytes();
    if (card().total_bytes == 0) return {};
    return less(free_before(), driver_bytes());
  }

  std::uint64_t driver_bytes() const override {
    // A context grows with the number of threads that the card runs, and so roughly with its
    // memory.
    if (!target_.session) return std::clamp(card().total_bytes / 32, MiB(192), MiB(768));
    return less(free_before(), target_.session->free_bytes() + target_.session->allocated_bytes());
  }

  std::unique_ptr<model::Backend> make_backend(
      const model::Network& network, Precision precision,
      const gpt2::kernels::Kernels& kernels) const override {
    return cuda::make_backend(network, precision, target_, kernels);
  }

 private:
  std::uint64_t free_before() const { return card().free_bytes.value_or(card().total_bytes); }

  Target target_;
};

}  // namespace

std::unique_ptr<Gpu> Gpu::make(const Card& card, const model::Config& config, bool cudnn) {
  if (config.head_size() > device::max_head_size) {
    fail(ErrorCode::device,
         "this model's attention heads have size {}, and the CUDA kernels take up to {}; use the "
         "device cpu",
         config.head_size(), device::max_head_size);
  }
  return std::make_unique<CudaGpu>(card, cudnn);
}

}  // namespace gpt2::cuda
