// The seam between the engine and whatever computes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/arena.hpp"
#include "base/units.hpp"
#include "gpt2/options.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2::model {

using Page = std::int32_t;
inline constexpr int page_positions = 16;

enum class Want : std::uint8_t { nothing, score, logits };

/// The most that `Row::top` may be.
inline constexpr int max_top = 128;

/// One token to compute. A batch is a flat list of these, from any mix of texts. The rows of one
/// text lie together and in order.
struct Row {
  Token token = 0;
  int position = 0;
  /// The text's page table. Each earlier position is cached there, or is in the same batch.
  const Page* pages = nullptr;
  Want want = Want::nothing;
  Token target = 0;  ///< The token to score.
  /// If not 0, only so many of the highest logits matter. The rest may come as minus infinity.
  int top = 0;
};

struct TargetScore {
  float logprob = 0;
  int rank = 0;
};

/// The sizes that the memory plan chose.
struct Capacity {
  int context = 0;
  int sequences = 0;   ///< Texts in flight.
  int rows = 0;        ///< In one batch.
  int logit_rows = 0;  ///< Rows of one batch that may want logits.
  int pages = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// For people.
  virtual std::string name() const = 0;

  /// Takes its memory. It may be called again, and with a counting arena that is the plan.
  virtual void lay_out(const Capacity& capacity, Arena& arena) = 0;
  /// What it holds beside the arena.
  virtual std::uint64_t overhead_bytes() const = 0;
  /// The count of what it will take on its card, once it is laid out. Null for the CPU.
  virtual const Arena* card_memory() const { return nullptr; }

  /// Reads the weights into place, and is then done with the model. `progress` gets the share
  /// done, and may throw to end the load.
  virtual void load(const std::function<void(double)>& progress) = 0;

  /// Starts a batch. The one before must have finished. Page tables must hold until this one has.
  virtual void begin(std::span<const Row> rows) noexcept = 0;
  /// Works until the batch is finished, which gives true, or until the deadline.
  virtual bool advance(Deadline deadline) noexcept = 0;
  /// Lets the batch finish as soon as it can, with no results.
  virtual void abandon() noexcept = 0;

  /// Null, unless the finished batch failed. Then it has no results, and has cached nothing.
  virtual const Error* failure() const noexcept { return nullptr; }

  /// Results of the finished batch, by a row's place in it. The caller may change the logits, and
  /// they are padded to a multiple of 16.
  virtual std::span<float> logits(int row) noexcept = 0;
  /// Where logits were left out: the log of the sum of exp(logit) over all. NaN if one overflowed.
  virtual std::optional<double> normaliser(int /*row*/) const noexcept { return {}; }
  virtual TargetScore score(int row) const noexcept = 0;

  virtual std::span<const StageTime> profile() const noexcept { return {}; }
};

}  // namespace gpt2::model
