#include "cuda/backend.hpp"

#include <optional>
#include <thread>
#include <utility>

#include "base/failure.hpp"
#include "cuda/batch.hpp"
#include "cuda/graphs.hpp"
#include "cuda/status.hpp"
#include "cuda/upload.hpp"

namespace gpt2::cuda {
namespace {

using Block = Session::Block;

/// A stage as it is bound, and the notes for loading its weights, in vectors that have grown.
constexpr std::uint64_t stage_bytes = 2 << 10;
constexpr std::size_t message_bytes = 512;

class CudaBackend final : public model::Backend {
 public:
  CudaBackend(const model::Network& network, Precision precision, Target target,
              const kernels::Kernels& kernels)
      : network_(network), precision_(precision), target_(std::move(target)), kernels_(kernels) {}

  std::string name() const override { return target_.card.description; }

  void lay_out(const model::Capacity& capacity, Arena& /*arena*/) override {
    capacity_ = capacity;
    bind({}, {});
  }

  std::uint64_t overhead_bytes() const override {
    return pinned_.taken() + upload_bytes(layout_.cargo, precision_) +
           network_.stages.size() * stage_bytes;
  }
  const Arena* card_memory() const override { return &card_; }

  void load(const std::function<void(double)>& progress) override {
    error_.message.reserve(message_bytes);
    card_block_.emplace(session(), Block::Kind::card, card_.taken());
    pinned_block_.emplace(session(), Block::Kind::pinned, pinned_.taken());
    bind(card_block_->bytes(), pinned_block_->bytes());
    upload(std::exchange(layout_.cargo, {}), precision_, session(), kernels_, progress);
    graphs_.emplace(session(), layout_, capacity_, target_.cudnn);
  }

  void begin(std::span<const model::Row> rows) noexcept override {
    if (is_fatal(status_)) return;
    const Session::Visit visit(session());
    status_ = cudaSuccess;
    note(batch_->enqueue(rows, layout_, *graphs_, session().stream()));
  }

  bool advance(Deadline deadline) noexcept override {
    if (is_fatal(status_)) return true;
    const Session::Visit visit(session());
    cudaError_t status = cudaSuccess;
    while ((status = cudaStreamQuery(session().stream())) == cudaErrorNotReady) {
      if (Clock::now() >= deadline) return false;
      std::this_thread::yield();
    }
    note(status);
    return true;
  }

  /// A launch cannot be taken back, and a batch is short.
  void abandon() noexcept override {}

  const Error* failure() const noexcept override {
    return status_ == cudaSuccess ? nullptr : &error_;
  }

  std::span<float> logits(int row) noexcept override { return batch_->logits(row); }
  std::optional<double> normaliser(int row) const noexcept override {
    return batch_->normaliser(row);
  }
  model::TargetScore score(int row) const noexcept override { return batch_->score(row); }

 private:
  Session& session() const { return *target_.session; }

  void bind(std::span<std::byte> card, std::span<std::byte> pinned) {
    card_ = Arena(card, card_alignment);
    pinned_ = Arena(pinned, card_alignment);
    layout_ = cuda::lay_out(network_, precision_, capacity_, target_.card, target_.cudnn, card_);
    batch_.emplace(capacity_, network_.config.shape.vocabulary, target_.cudnn, pinned_);
  }

  /// Writes the message into room that is already there, as a step may not allocate.
  void note(cudaError_t status) noexcept {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    status_ = status;
    error_.message.clear();
    fmt::format_to_n(
        std::back_inserter(error_.message), message_bytes, "{} failed: {} ({}); {}",
        target_.card.description, cudaGetErrorString(status), cudaGetErrorName(status),
        is_fatal(status) ? "CUDA is dead until the process restarts" : "submit the request again");
  }

  const model::Network& network_;
  Precision precision_;
  Target target_;
  const kernels::Kernels& kernels_;
  model::Capacity capacity_;

  Arena card_;
  Arena pinned_;
  std::optional<Block> card_block_;
  std::optional<Block> pinned_block_;
  Layout layout_;
  std::optional<Batch> batch_;
  std::optional<Graphs> graphs_;

  cudaError_t status_ = cudaSuccess;
  Error error_ = {ErrorCode::device, {}};
};

}  // namespace

std::unique_ptr<model::Backend> make_backend(const model::Network& network, Precision precision,
                                             Target target, const kernels::Kernels& kernels) {
  return std::make_unique<CudaBackend>(network, precision, std::move(target), kernels);
}

}  // namespace gpt2::cuda
