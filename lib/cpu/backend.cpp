#include "cpu/backend.hpp"

#include <optional>

#include "cpu/batch.hpp"
#include "cpu/layout.hpp"
#include "cpu/weight_store.hpp"
#include "cpu/workers.hpp"

namespace gpt2::cpu {
namespace {

/// What a thread's stack comes to, with the kernels' tiles on it.
constexpr std::uint64_t stack_bytes = 128 << 10;
/// A stage as it is bound, and the notes for loading its weights, in vectors that have grown.
constexpr std::uint64_t stage_bytes = 1 << 10;

class CpuBackend final : public model::Backend {
 public:
  CpuBackend(const model::Network& model, Precision precision, int threads,
             const kernels::Kernels& kernels)
      : model_(model),
        precision_(precision),
        threads_(threads),
        kernels_(kernels),
        overhead_bytes_(threads * stack_bytes + model.stages.size() * stage_bytes) {}

  std::string name() const override { return std::string("cpu (") + kernels_.name + ')'; }

  void lay_out(const model::Capacity& capacity, Arena& arena) override {
    batch_.reset();
    store_.emplace(kernels_, precision_, threads_);
    batch_.emplace(kernels_, threads_,
                   cpu::lay_out(model_, precision_, threads_, capacity, *store_, arena), capacity,
                   arena);
  }

  std::uint64_t overhead_bytes() const override { return overhead_bytes_; }

  void load(const std::function<void(double)>& progress) override {
    store_->load(progress);
    store_.reset();
    workers_.emplace(threads_);
  }

  void begin(std::span<const model::Row> rows) noexcept override {
    workers_->begin(*batch_, batch_->plan(rows));
  }
  bool advance(Deadline deadline) noexcept override { return workers_->run(deadline); }
  void abandon() noexcept override { batch_->abandon(); }

  std::span<float> logits(int row) noexcept override { return batch_->logits(row); }
  model::TargetScore score(int row) const noexcept override { return batch_->score(row); }
  std::span<const StageTime> profile() const noexcept override { return batch_->profile(); }

 private:
  const model::Network& model_;
  Precision precision_;
  int threads_;
  const kernels::Kernels& kernels_;
  std::uint64_t overhead_bytes_;

  std::optional<WeightStore> store_;
  std::optional<Batch> batch_;
  std::optional<Workers> workers_;  ///< Last, so that they stop before the rest goes.
};

}  // namespace

std::unique_ptr<model::Backend> make_backend(const model::Network& model, Precision precision,
                                             int threads, const kernels::Kernels& kernels) {
  return std::make_unique<CpuBackend>(model, precision, threads, kernels);
}

}  // namespace gpt2::cpu
