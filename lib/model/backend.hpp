// The seam between the engine and whatever computes.
//
// `Hardware` packs a model's weights once, as `PackedWeights`. Each engine on that model gets a
// `Backend` of its own, with a KV cache and scratch. The last two count their memory when they are
// made, and take it later: the same layout code gives the plan and the allocation.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/arena.hpp"
#include "base/log.hpp"
#include "base/units.hpp"
#include "gpt2/options.hpp"
#include "model/row.hpp"
#include "model/stages.hpp"

namespace gpt2::model {

/// Gets the share done, and may throw to end the work.
using Progress = std::function<void(double)>;

/// The sizes that the memory plan chose for an engine.
struct Capacity {
  int context = 0;
  int sequences = 0;   ///< In flight at once.
  int rows = 0;        ///< In one batch.
  int logit_rows = 0;  ///< Rows of one batch that may want candidates or logits.
  int pages = 0;
  int draft_entries = 0;  ///< Of the table that drafts come from. 0 turns drafts off.
};

/// Bytes on the device that runs the model, by use.
struct Footprint {
  std::uint64_t weights = 0;
  std::uint64_t kv = 0;
  std::uint64_t scratch = 0;
  std::uint64_t other = 0;
  std::uint64_t host = 0;  ///< Bookkeeping, which is in the host's memory on any device.

  static Footprint of(const Arena& arena, std::uint64_t host) {
    return {arena.taken(Use::weights), arena.taken(Use::kv), arena.taken(Use::scratch),
            arena.taken(Use::other), host};
  }
  Footprint operator+(const Footprint& more) const {
    return {weights + more.weights, kv + more.kv, scratch + more.scratch, other + more.other,
            host + more.host};
  }
};

/// What a batch costs on some hardware, for the planner and the scheduler.
struct Tuning {
  int ample_rows = 0;        ///< Prefill gains nothing from larger batches,
  int ample_logit_rows = 0;  ///< nor scoring from more rows of logits at once.
  /// So many prefill rows at most double the time of a batch that decodes one token.
  int prefill_rows_beside_decode = 0;
  float row_cost = 0;  ///< The time that one more decoding row takes, as a share of the first's.
  /// Drafts fill a batch up to at most so many rows.
  int most_rows_with_drafts = std::numeric_limits<int>::max();
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Footprint footprint() const = 0;
  /// Takes and touches its memory, and starts its threads. The weights must be loaded.
  virtual void allocate(const Progress& progress) = 0;

  /// Starts a batch, once the one before has finished. The rows and all that they point to must
  /// hold until this one has.
  virtual void begin(std::span<const Row> rows) noexcept = 0;
  /// Works until the batch is finished, which gives true, or until the deadline.
  virtual bool advance(Deadline deadline) noexcept = 0;
  /// Lets the batch finish as soon as it can, with no results.
  virtual void abandon() noexcept = 0;
  /// Whether it has started on the batch that it expects next, by the rows' `draw`. Any other batch
  /// has to wait for that work.
  virtual bool is_ahead() const noexcept { return false; }

  /// Null, unless the finished batch failed. Then it has no results, and has cached nothing.
  virtual const Error* failure() const noexcept { return nullptr; }

  // Results of the finished batch, by a row's place in it.
  virtual TargetScore score(int row) const noexcept = 0;
  /// Ask once for each row. They hold until the next call.
  virtual Candidates candidates(int row) const noexcept = 0;
  /// They are padded to a multiple of 16, and the caller may change them.
  virtual std::span<float> logits(int row) noexcept = 0;

  virtual std::span<const StageTime> profile() const noexcept { return {}; }
};

/// Immutable once it is loaded, so back ends on any threads can share it.
class PackedWeights {
 public:
  virtual ~PackedWeights() = default;

  virtual Footprint footprint() const = 0;
  /// Takes its memory and reads the weights into it. It then has no more use for their sources.
  virtual void load(const Progress& progress) = 0;
  /// The result must not outlive this object.
  virtual std::unique_ptr<Backend> make_backend(const Capacity& capacity, int threads) const = 0;
};

/// The processor, or one card.
class Hardware {
 public:
  virtual ~Hardware() = default;

  virtual std::string name() const = 0;  ///< For people.
  virtual Tuning tuning(Precision precision) const = 0;
  /// Unknown only for a plan that is made without its card. An estimate until a card is started.
  virtual std::optional<std::uint64_t> free_bytes() const = 0;

  /// Room for `context` positions. `threads` will load it. The result must not outlive this object.
  virtual std::unique_ptr<PackedWeights> pack(const Network& network, Precision precision,
                                              int context, int threads) const = 0;

  // The rest is for cards.
  virtual bool is_card() const { return false; }
  virtual std::uint64_t driver_bytes() const { return 0; }
  virtual std::string other_users() const { return {}; }
  /// Makes a context and opens the libraries, which takes some of the card's memory.
  virtual void start() {}
  /// Compares the card's results with the CPU's. A fast path that differs is switched off and
  /// logged, and if the plain one differs this fails as `device`. It takes less memory than an
  /// engine of this capacity. Without one it tests for any engine, and takes `self_test_bytes`.
  virtual void self_test(const Config& /*config*/, Precision /*precision*/,
                         const std::optional<Capacity>& /*capacity*/, const Log& /*log*/) {}
  virtual std::uint64_t self_test_bytes(const Config& /*config*/, Precision /*precision*/) const {
    return 0;
  }
};

}  // namespace gpt2::model
