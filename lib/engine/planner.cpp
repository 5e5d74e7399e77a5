#include "engine/planner.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/precision.hpp"
#include "engine/runtime.hpp"
#include "engine/workspace.hpp"

namespace gpt2::engine {
namespace {

using model::Capacity;

/// Rows in a batch. Below the first, prompts crawl. Above the second, they gain nothing.
constexpr int least_rows = 24;
constexpr int ample_rows = 192;
/// With fewer, scoring waits for the head's weights to come from memory.
constexpr int ample_logit_rows = 48;
/// The C library's and the engine's own small allocations: names, messages, the log.
constexpr std::uint64_t small_allocation_bytes = 256 << 10;

/// The largest number from `low` to `high` that `fits`, given that `low` does.
template <class Fits>
int largest(int low, int high, Fits fits) {
  if (high <= low || fits(high)) return std::max(low, high);
  while (low + 1 < high) {
    const int middle = low + (high - low) / 2;
    (fits(middle) ? low : high) = middle;
  }
  return low;
}

/// Rounded down, so that it never reads the same as a need that exceeds it.
std::string format_limit(std::uint64_t bytes) {
  if (bytes >= GiB(1))
    return fmt::format("{}.{:02} GiB", bytes / GiB(1), bytes % GiB(1) * 100 / GiB(1));
  return bytes >= MiB(1) ? fmt::format("{} MiB", bytes / MiB(1)) : fmt::format("{} bytes", bytes);
}

Capacity least_capacity(int context) {
  return {.context = context,
          .sequences = 1,
          .rows = std::min(least_rows, context),
          .logit_rows = 1,
          .pages = divide_up(context, model::page_positions)};
}

}  // namespace

Planner::Planner(const Blueprint& blueprint, const Options& options)
    : blueprint_(blueprint),
      options_(options),
      engine_bytes_(blueprint.model.memory_bytes() + blueprint.model.language_memory_bound() +
                    sizeof(Runtime) + JobQueue::memory_bytes + small_allocation_bytes) {}

Plan Planner::measure(const Capacity& capacity, Precision precision) const {
  Arena host;
  const auto backend = blueprint_.make_backend(precision);
  const ModelShape& shape = blueprint_.model.config.shape;
  const Workspace counted(*backend, capacity, blueprint_.kernels, shape.vocabulary, host);
  const std::uint64_t beside_arena = engine_bytes_ + backend->overhead_bytes();
  const Arena* card = backend->card_memory();
  const Arena& budgeted = card != nullptr ? *card : host;
  const std::uint64_t other = card != nullptr ? 0 : beside_arena;
  return {.total_bytes = budgeted.taken() + other,
          .weights_bytes = budgeted.taken(Use::weights),
          .kv_bytes = budgeted.taken(Use::kv),
          .scratch_bytes = budgeted.taken(Use::scratch),
          .other_bytes = budgeted.taken(Use::other) + other,
          .host_bytes = card != nullptr ? host.taken() + beside_arena : 0,
          .batch_size = capacity.sequences,
          .context = capacity.context,
          .threads = card != nullptr ? 1 : blueprint_.threads,
          .device = backend->name(),
          .model = shape};
}

std::uint64_t Planner::minimum(int context, Precision precision) const {
  return measure(least_capacity(context), precision).total_bytes;
}

Capacity Planner::fit(int context, std::uint64_t limit) const {
  Capacity capacity = least_capacity(context);
  const int context_pages = capacity.pages;
  const auto grow = [&](int Capacity::*size, int most) {
    const auto with = [&](int value) {
      Capacity trial = capacity;
      trial.*size = value;
      // Each text in flight needs a row, its logits and a page.
      trial.rows = std::max(trial.rows, trial.sequences);
      trial.logit_rows = std::max(trial.logit_rows, trial.sequences);
      trial.pages = std::max(trial.pages, trial.sequences);
      return trial;
    };
    capacity = with(largest(capacity.*size, most, [&](int value) {
      return measure(with(value), blueprint_.model.precision).total_bytes <= limit;
    }));
  };
  grow(&Capacity::sequences, options_.batch_size);
  grow(&Capacity::rows, std::min(ample_rows, capacity.sequences * context));
  grow(&Capacity::pages, capacity.sequences * context_pages);
  grow(&Capacity::logit_rows, std::min(ample_logit_rows, capacity.rows));
  return capacity;
}

std::string Planner::refusal(const Plan& least, std::uint64_t limit, std::uint64_t usable) const {
  const bool by_budget = options_.memory > 0 && limit == options_.memory;
  const cuda::Gpu* gpu = blueprint_.gpu.get();
  const Precision precision = blueprint_.model.precision;
  std::string text = fmt::format(
      "{} at {} needs {}, and {} {}\n"
      "  weights {}, one {}-token context {}, scratch {}, {}the rest {}",
      blueprint_.model.folder->name(), name_of(precision), format_bytes(least.total_bytes),
      by_budget ? "the budget is" : "the memory that is free comes to", format_limit(limit),
      format_bytes(least.weights_bytes), least.context, format_bytes(least.kv_bytes),
      format_bytes(least.scratch_bytes), gpu != nullptr ? "" : "tokenizer and ",
      format_bytes(least.other_bytes));
  if (gpu != nullptr) {
    text += fmt::format("\n  on {}", least.device);
    if (!gpu->card().users.empty()) text += ", which is also held by " + gpu->card().users;
  }
  if (least.total_bytes <= usable) {
    text += fmt::format("\n  try --memory {}M", divide_up(least.total_bytes, MiB(1)));
  }

  const auto& converted = blueprint_.model.converted;
  // Each precision from the one asked for down, until one keeps the whole context.
  const int least_context = std::min(least.context, model::page_positions);
  for (const Precision lower : {Precision::f32, Precision::f16, Precision::int8}) {
    if (converted && !converted->runs_at(lower)) continue;
    if (lower > precision || minimum(least_context, lower) > limit) continue;
    const int context = largest(least_context, least.context,
                                [&](int tokens) { return minimum(tokens, lower) <= limit; });
    text += "\n  try";
    if (lower != precision) text += fmt::format(" --precision {}", name_of(lower));
    if (context != least.context) text += fmt::format(" --context {}", context);
    text += fmt::format(", which needs {}", format_bytes(minimum(context, lower)));
    if (context == least.context) break;
  }
  const Precision lowest =
      converted && !converted->runs_at(Precision::int8) ? precision : Precision::int8;
  if (const std::uint64_t bytes = minimum(least_context, lowest); bytes > limit) {
    text +=
        fmt::format("\n  at {} and the shortest context it still needs {}; a smaller model may fit",
                    name_of(lowest), format_bytes(bytes));
  }
  return text;
}

}  // namespace gpt2::engine
