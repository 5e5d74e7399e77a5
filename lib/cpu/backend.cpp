#include "cpu/backend.hpp"

#include <algorithm>
#include <atomic>
#include <optional>

#include "base/machine.hpp"
#include "cpu/batch.hpp"
#include "cpu/layout.hpp"
#include "cpu/workers.hpp"

namespace gpt2::cpu {
namespace {

/// What a thread's stack comes to, with the kernels' tiles on it.
constexpr std::uint64_t stack_bytes = 128 << 10;
/// A stage as it is bound, and the notes for loading its weights, in vectors that have grown.
constexpr std::uint64_t stage_bytes = 1 << 10;

/// Clears an arena on all threads, so that the system need not find the memory in the middle of a
/// step.
class Clearing final : Work {
 public:
  explicit Clearing(std::uint64_t bytes)
      : arena_(bytes), tiles_(static_cast<int>(divide_up(bytes, tile_bytes))) {}

  Arena run(int threads, const model::Progress& progress) {
    Workers workers(threads);
    workers.begin(*this, {&tiles_, 1});
    while (!workers.run(Clock::now() + std::chrono::milliseconds(10))) {
      progress(double(done_.load()) / tiles_);
    }
    return std::move(arena_);
  }

 private:
  static constexpr std::uint64_t tile_bytes = 4 << 20;

  void run_tile(int /*phase*/, int tile, int /*thread*/) noexcept override {
    arena_.clear(tile * tile_bytes, tile_bytes);
    ++done_;
  }

  Arena arena_;
  int tiles_;
  std::atomic<int> done_ = 0;
};

class CpuBackend final : public model::Backend {
 public:
  CpuBackend(const kernels::Kernels& kernels, const std::vector<Stage>& stages, Precision precision,
             const model::Capacity& capacity, int threads)
      : kernels_(kernels),
        stages_(stages),
        precision_(precision),
        capacity_(capacity),
        threads_(threads) {
    lay_out();
  }

  model::Footprint footprint() const override {
    return model::Footprint::of(arena_,
                                threads_ * stack_bytes + 2 * stages_.size() * sizeof(Stage));
  }

  void allocate(const model::Progress& progress) override {
    arena_ = Clearing(arena_.taken()).run(threads_, progress);
    lay_out();
    workers_.emplace(threads_);
  }

  void begin(std::span<const model::Row> rows) noexcept override {
    workers_->begin(*batch_, batch_->plan(rows));
  }
  bool advance(Deadline deadline) noexcept override { return workers_->run(deadline); }
  void abandon() noexcept override { batch_->abandon(); }

  model::TargetScore score(int row) const noexcept override { return batch_->score(row); }
  model::Candidates candidates(int row) const noexcept override { return batch_->candidates(row); }
  std::span<float> logits(int row) noexcept override { return batch_->logits(row); }
  std::span<const StageTime> profile() const noexcept override { return batch_->profile(); }

 private:
  void lay_out() {
    batch_.emplace(kernels_, threads_,
                   place_buffers(stages_, precision_, threads_, capacity_, arena_), capacity_,
                   arena_);
  }

  const kernels::Kernels& kernels_;
  const std::vector<Stage>& stages_;
  Precision precision_;
  model::Capacity capacity_;
  int threads_;

  Arena arena_;
  std::optional<Batch> batch_;
  std::optional<Workers> workers_;  ///< Last, so that they stop before the rest goes.
};

class CpuWeights final : public model::PackedWeights {
 public:
  CpuWeights(const kernels::Kernels& kernels, const model::Network& network, Precision precision,
             int context, int threads)
      : kernels_(kernels),
        network_(network),
        precision_(precision),
        context_(context),
        threads_(threads) {
    staging_bytes_ = lay_out().staging_bytes();
  }

  model::Footprint footprint() const override {
    model::Footprint footprint = model::Footprint::of(arena_, stages_.size() * stage_bytes);
    footprint.scratch += staging_bytes_ + threads_ * stack_bytes;
    return footprint;
  }

  void load(const model::Progress& progress) override {
    arena_ = Arena(arena_.taken());
    lay_out().load(progress);
  }

  std::unique_ptr<model::Backend> make_backend(const model::Capacity& capacity,
                                               int threads) const override {
    return std::make_unique<CpuBackend>(kernels_, stages_, precision_, capacity, threads);
  }

 private:
  WeightLoader lay_out() {
    WeightLoader loader(kernels_, precision_, threads_, network_.reads_in_order);
    stages_ = place_weights(network_, context_, loader, arena_);
    return loader;
  }

  const kernels::Kernels& kernels_;
  const model::Network& network_;  ///< Valid until the load is done.
  Precision precision_;
  int context_;
  int threads_;

  Arena arena_;
  std::vector<Stage> stages_;
  std::uint64_t staging_bytes_ = 0;
};

class Cpu final : public model::Hardware {
 public:
  explicit Cpu(const kernels::Kernels& kernels) : kernels_(kernels) {}

  std::string name() const override { return std::string("cpu (") + kernels_.name + ')'; }
  std::optional<std::uint64_t> free_bytes() const override { return free_memory(); }

  model::Tuning tuning(Precision precision) const override {
    // The first row waits for the weights to come from memory. Each further row only multiplies.
    const float weight_bytes = precision == Precision::int8  ? 1
                               : precision == Precision::f16 ? 2
                                                             : 4;
    const int rate = precision == Precision::int8 ? kernels_.int8_rate : kernels_.float_rate;
    const float row_cost =
        std::min(1.F, 1.5F * bytes_per_microsecond / (weight_bytes * float(rate)));
    return {.ample_rows = 192,
            .ample_logit_rows = 48,
            .prefill_rows_beside_decode = std::clamp(int(0.7F / row_cost), 2, 5),
            .row_cost = row_cost};
  }

  std::unique_ptr<model::PackedWeights> pack(const model::Network& network, Precision precision,
                                             int context, int threads) const override {
    return std::make_unique<CpuWeights>(kernels_, network, precision, context, threads);
  }

 private:
  const kernels::Kernels& kernels_;
};

}  // namespace

std::unique_ptr<model::Hardware> make_hardware(const kernels::Kernels& kernels) {
  return std::make_unique<Cpu>(kernels);
}

}  // namespace gpt2::cpu
