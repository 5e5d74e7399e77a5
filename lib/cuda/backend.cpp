#include "cuda/backend.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "cuda/batch.hpp"
#include "cuda/graphs.hpp"
#include "cuda/hidden_states.hpp"
#include "cuda/self_test.hpp"
#include "cuda/status.hpp"
#include "cuda/upload.hpp"

namespace gpt2::cuda {
namespace {

using Block = Session::Block;

/// The host's memory for each stage: its bound copies, and the notes for loading its weights.
constexpr std::uint64_t stage_bytes = 2 << 10;
constexpr std::size_t message_bytes = 512;

/// What a model's weights and its back ends share.
struct Target {
  Card card;
  FastPaths paths;
  const kernels::Kernels& kernels;
  /// It loads the weights, and serves one engine at a time, so that a lone engine needs no second
  /// cuBLAS. Null until the card is started.
  std::unique_ptr<Session> session = {};
  mutable std::atomic<bool> session_is_lent = false;
  mutable RouteTable routes = {};
};

/// The target's session if no other engine has it, else one of its own.
class SessionLease {
 public:
  explicit SessionLease(const Target& target) : target_(target) {
    if (target.session_is_lent.exchange(true)) own_.emplace(target.card);
  }
  SessionLease(const SessionLease&) = delete;
  SessionLease& operator=(const SessionLease&) = delete;
  ~SessionLease() {
    if (!own_) target_.session_is_lent = false;
  }

  Session& session() { return own_ ? *own_ : *target_.session; }

 private:
  const Target& target_;
  std::optional<Session> own_;
};

/// It keeps the card one batch ahead of the host. When it begins a batch, it also queues the batch
/// that follows if every sequence takes the token that the card draws. If the engine then asks for
/// exactly that batch, it is already running. Otherwise its results are never read.
///
/// A wrong guess does no harm. It writes only to each sequence's next position in the KV cache, and
/// whatever uses that place later comes after it in the stream.
class CudaBackend final : public GuessingBackend {
 public:
  CudaBackend(const Target& target, const PlacedWeights& weights, const model::Capacity& capacity)
      : target_(target),
        weights_(weights),
        capacity_(capacity),
        paths_(target.paths.at(weights.precision)) {
    lay_out({}, {});
  }

  model::Footprint footprint() const override {
    return model::Footprint::of(card_arena_,
                                pinned_arena_.taken() + weights_.body.size() * stage_bytes);
  }

  void allocate(const model::Progress& /*progress*/) override {
    error_.message.reserve(message_bytes);
    lease_.emplace(target_);
    card_block_.emplace(session(), Block::Kind::card, card_arena_.taken());
    pinned_block_.emplace(session(), Block::Kind::pinned, pinned_arena_.taken());
    lay_out(card_block_->bytes(), pinned_block_->bytes());
    for (const std::span<std::byte> zeros : layout_.zeros) session().clear(zeros);
    graphs_.emplace(session(), layout_, capacity_, paths_, target_.routes);
  }

  void begin(std::span<const model::Row> rows) noexcept override {
    const bool has_guess = std::exchange(is_ahead_, false);
    guessed_right_ = false;
    if (is_fatal(status_)) return;
    status_ = cudaSuccess;
    rows_ = rows;
    if (rows.empty()) return;

    const Session::Visit visit(session());
    Queue queue{session().stream()};
    if (LayerWalk::is_needed(rows, layout_.layers)) {
      batch_->describe(rows, false);
      batch_->send(queue, layout_);
      walk_.emplace(rows, batch_->bucket(), logits_);
      return walk(queue);
    }

    batch_->describe(rows);
    guessed_right_ = has_guess && batch_->is_same_as(*next_);
    if (guessed_right_) {
      std::swap(batch_, next_);
    } else {
      batch_->send(queue, layout_);
      compute(queue, *batch_);
    }
    // The next batch's tokens come back with this one's results, to be compared with the engine's.
    is_ahead_ = next_->describe_next(*batch_, rows);
    if (is_ahead_) {
      next_->send(queue, layout_);
      next_->draw_tokens(queue, layout_);
    }
    mark_end(queue);
    if (is_ahead_) compute(queue, *next_);
    note(queue.status);
  }

  bool advance(Deadline deadline) noexcept override {
    if (is_fatal(status_)) return true;
    const Session::Visit visit(session());
    for (;;) {
      const cudaError_t status = poll();
      if (status == cudaErrorNotReady) {
        if (Clock::now() >= deadline) return false;
        std::this_thread::yield();
        continue;
      }
      note(status);
      if (!walk_) return true;
      walk({session().stream()});
    }
  }

  /// A launch cannot be taken back, and a batch is short.
  void abandon() noexcept override {}
  bool is_ahead() const noexcept override { return is_ahead_; }
  bool guessed_right() const noexcept override { return guessed_right_; }

  const Error* failure() const noexcept override {
    return status_ == cudaSuccess ? nullptr : &error_;
  }

  model::TargetScore score(int row) const noexcept override { return batch_->score(row); }
  model::Candidates candidates(int row) const noexcept override {
    if (batch_->has_summary(row)) return batch_->candidates(row, best_);
    return select_candidates(target_.kernels, rows_[row], batch_->logits(row), scratch_, best_);
  }
  std::span<float> logits(int row) noexcept override { return batch_->logits(row); }

 private:
  const Card& card() const { return target_.card; }
  Session& session() { return lease_->session(); }

  void lay_out(std::span<std::byte> card_memory, std::span<std::byte> pinned_memory) {
    card_arena_ = Arena(card_memory, card_alignment);
    pinned_arena_ = Arena(pinned_memory, card_alignment);
    layout_ = place_buffers(weights_, capacity_, paths_, card_arena_);
    const int vocabulary = weights_.shape.vocabulary;
    logits_ = pinned_arena_.make<float>(
        std::max<std::uint64_t>(Batch::logits_stride(vocabulary) * capacity_.logit_rows,
                                LayerWalk::floats(capacity_.rows, weights_.shape.width)),
        Use::scratch);
    batch_.emplace(capacity_, vocabulary, paths_, logits_, pinned_arena_);
    next_.emplace(capacity_, vocabulary, paths_, logits_, pinned_arena_);
    best_ = pinned_arena_.make<model::Candidate>(model::max_top, Use::other);
    scratch_ = pinned_arena_.make<float>(capacity_.context, Use::scratch);
  }

  void compute(Queue& queue, const Batch& batch) const {
    batch.compute_body(queue, *graphs_);
    batch.compute_head(queue, layout_, *graphs_);
  }

  /// Queues the layers up to the next stop, or after the last of them the head.
  void walk(Queue queue) {
    if (!walk_->advance(queue, layout_, *graphs_)) {
      walk_.reset();
      batch_->compute_head(queue, layout_, *graphs_);
    }
    mark_end(queue);
    note(queue.status);
  }

  void mark_end(Queue& queue) {
    if (queue.status == cudaSuccess)
      queue.status = cudaEventRecord(session().batch_end(), queue.stream);
  }

  /// After a failure the batch's end may not be marked, so all that was queued has to finish.
  cudaError_t poll() {
    return status_ == cudaSuccess ? cudaEventQuery(session().batch_end())
                                  : cudaStreamQuery(session().stream());
  }

  /// Writes the message into room that is already there, as a step may not allocate.
  void note(cudaError_t status) noexcept {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    status_ = status;
    is_ahead_ = false;
    walk_.reset();
    error_.message.clear();
    fmt::format_to_n(
        std::back_inserter(error_.message), message_bytes, "{} failed: {} ({}); {}",
        card().description, cudaGetErrorString(status), cudaGetErrorName(status),
        is_fatal(status) ? "CUDA is dead until the process restarts" : "submit the request again");
  }

  const Target& target_;
  const PlacedWeights& weights_;
  model::Capacity capacity_;
  FastPaths paths_;

  std::optional<SessionLease> lease_;
  Arena card_arena_;
  Arena pinned_arena_;
  std::optional<Block> card_block_;
  std::optional<Block> pinned_block_;
  Layout layout_;
  std::optional<Graphs> graphs_;

  std::span<const model::Row> rows_;
  std::optional<Batch> batch_;
  std::optional<Batch> next_;
  bool is_ahead_ = false;  ///< Whether `next_` is queued.
  bool guessed_right_ = false;
  std::optional<LayerWalk> walk_;
  std::span<float> logits_;           ///< Before the head runs, a walk uses it for hidden states.
  std::span<model::Candidate> best_;  ///< Those of the row that was last asked for.
  std::span<float> scratch_;

  cudaError_t status_ = cudaSuccess;
  Error error_ = {ErrorCode::device, {}};
};

class CudaWeights final : public model::PackedWeights {
 public:
  CudaWeights(const Target& target, const model::Network& network, Precision precision, int context)
      : target_(target),
        network_(network),
        context_(context),
        arena_({}, card_alignment),
        placed_(place_weights(network, precision, context, arena_)),
        host_bytes_(upload_bytes(placed_.cargo, precision) + network.stages.size() * stage_bytes) {}

  model::Footprint footprint() const override { return model::Footprint::of(arena_, host_bytes_); }

  void load(const model::Progress& progress) override {
    block_.emplace(*target_.session, Block::Kind::card, arena_.taken());
    arena_ = Arena(block_->bytes(), card_alignment);
    placed_ = place_weights(network_, placed_.precision, context_, arena_);
    upload(std::exchange(placed_.cargo, {}), placed_.precision, *target_.session, target_.kernels,
           progress);
  }

  std::unique_ptr<model::Backend> make_backend(const model::Capacity& capacity,
                                               int /*threads*/) const override {
    return std::make_unique<CudaBackend>(target_, placed_, capacity);
  }

 private:
  const Target& target_;
  const model::Network& network_;  ///< Valid until the load is done.
  int context_;
  Arena arena_;
  PlacedWeights placed_;
  std::uint64_t host_bytes_;
  std::optional<Block> block_;
};

std::uint64_t less(std::uint64_t bytes, std::uint64_t taken) {
  return bytes - std::min(bytes, taken);
}

class Gpu final : public model::Hardware {
 public:
  Gpu(const Card& card, bool cudnn, const kernels::Kernels& kernels)
      : target_{card, FastPaths::all(cudnn), kernels} {}

  std::string name() const override { return card().description; }

  /// A batch with drafts cannot be queued ahead, which counts in the cost of a row. Beyond a few
  /// rows, one draft would also pad the batch to a much larger bucket.
  model::Tuning tuning(Precision /*precision*/) const override {
    return {.ample_rows = 1024,
            .ample_logit_rows = 128,
            .prefill_rows_beside_decode = 192,
            .row_cost = 0.3F,
            .most_rows_with_drafts = device::few_rows};
  }

  std::optional<std::uint64_t> free_bytes() const override {
    if (target_.session) return target_.session->free_bytes();
    if (card().total_bytes == 0) return {};
    return less(free_before(), driver_bytes());
  }

  std::unique_ptr<model::PackedWeights> pack(const model::Network& network, Precision precision,
                                             int context, int /*threads*/) const override {
    return std::make_unique<CudaWeights>(target_, network, precision, context);
  }

  bool is_card() const override { return true; }

  std::uint64_t driver_bytes() const override {
    // A context grows with the card's threads, and so roughly with its memory.
    if (!target_.session) return std::clamp(card().total_bytes / 32, MiB(192), MiB(768));
    return less(free_before(), target_.session->free_bytes() + target_.session->allocated_bytes());
  }

  std::string other_users() const override { return card().users; }
  void start() override { target_.session = std::make_unique<Session>(card()); }

  void self_test(const model::Config& config, Precision precision,
                 const std::optional<model::Capacity>& capacity, const Log& log) override {
    target_.paths = target_.paths.at(precision);
    SelfTest(*this, config, precision, capacity).run(target_.paths, target_.kernels, log);
  }

  std::uint64_t self_test_bytes(const model::Config& config, Precision precision) const override {
    return SelfTest(*this, config, precision, {}).card_bytes();
  }

 private:
  const Card& card() const { return target_.card; }
  std::uint64_t free_before() const { return card().free_bytes.value_or(card().total_bytes); }

  Target target_;
};

}  // namespace

std::unique_ptr<model::Hardware> make_hardware(const Card& card, const model::Config& config,
                                               bool cudnn, const kernels::Kernels& kernels) {
  if (config.head_size() > device::max_head_size) {
    fail(ErrorCode::device,
         "this model's attention heads have size {}, and the CUDA kernels take up to {}; use "
         "`device = cpu`",
         config.head_size(), device::max_head_size);
  }
  return std::make_unique<Gpu>(card, cudnn, kernels);
}

}  // namespace gpt2::cuda
