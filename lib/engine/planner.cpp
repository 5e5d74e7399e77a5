#include "engine/planner.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/failure.hpp"
#include "base/precision.hpp"
#include "engine/runtime.hpp"

namespace gpt2::engine {
namespace {

using model::Capacity;

/// With fewer rows in a batch, prefill crawls.
constexpr int least_rows = 24;
constexpr std::uint64_t least_queue_bytes = MiB(4);
constexpr std::uint64_t most_queue_bytes = MiB(256);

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

/// Taking the last of what is free would have the system end the host for its next allocation. On a
/// card, the graphs and cuBLAS's kernels for the real shapes are still to come.
std::uint64_t usable_part(std::uint64_t free, bool on_card) {
  const std::uint64_t headroom = std::clamp(free / 16, on_card ? MiB(96) : 0, MiB(256));
  return free - std::min(free, headroom);
}

}  // namespace

Planner::Planner(Scope scope, const load::Model& model, const load::Loader* loader,
                 const Options& options)
    : scope_(scope),
      model_(model),
      loader_(loader),
      options_(options),
      context_(options.context > 0 ? options.context : model.context),
      threads_(load::threads_for(options)) {}

Sizing Planner::fit() const {
  const model::Hardware& hardware = *model_.hardware;
  const std::optional<std::uint64_t> free = hardware.free_bytes();
  const std::uint64_t usable =
      free ? usable_part(*free, hardware.is_card()) : std::numeric_limits<std::uint64_t>::max();
  const std::uint64_t limit = options_.memory > 0 ? std::min(options_.memory, usable) : usable;

  const Capacity capacity = scope_ == Scope::model ? least_capacity(context_) : grow(limit);
  Plan plan = measure(model_, capacity);
  plan.minimum_bytes = measure(model_, least_capacity(context_)).total_bytes;
  plan.free_bytes = free ? usable : 0;
  if (scope_ != Scope::engine) plan.driver_bytes = hardware.driver_bytes();
  plan.fits = plan.total_bytes <= limit;
  if (!plan.fits) plan.refusal = refusal(plan, limit, usable);
  if (scope_ != Scope::model) {
    const std::uint64_t spare =
        hardware.is_card() ? most_queue_bytes : limit - std::min(limit, plan.total_bytes);
    plan.queue_bytes = std::clamp(spare, least_queue_bytes, most_queue_bytes);
  }
  return {std::move(plan), capacity};
}

Plan Planner::measure(const load::Model& model, const Capacity& capacity) const {
  model::Footprint bytes = scope_ == Scope::engine ? model::Footprint{} : model.footprint;
  if (scope_ != Scope::model) {
    bytes = bytes + model.weights->make_backend(capacity, threads_)->footprint() +
            Runtime::footprint(model, capacity);
  } else {
    // The self-test frees its memory before the weights come, so only its excess counts.
    const std::uint64_t test = model.hardware->self_test_bytes(loader_->config(), model.precision);
    bytes.scratch += test - std::min(test, bytes.weights);
  }
  const bool on_card = model.hardware->is_card();
  if (!on_card) bytes.other += std::exchange(bytes.host, 0);
  const int context_pages = divide_up(capacity.context, model::page_positions);
  return {.total_bytes = bytes.weights + bytes.kv + bytes.scratch + bytes.other,
          .weights_bytes = bytes.weights,
          .kv_bytes = bytes.kv,
          .scratch_bytes = bytes.scratch,
          .other_bytes = bytes.other,
          .host_bytes = bytes.host,
          .batch_size = scope_ == Scope::model ? 0 : capacity.sequences,
          .context = capacity.context,
          .threads = on_card ? 1 : threads_,
          .device = model.hardware->name(),
          .model = model.shape,
          .precision = model.precision,
          .cache_tokens = std::max(capacity.pages - capacity.sequences * context_pages, 0) *
                          model::page_positions,
          .draft = capacity.draft_entries > 0};
}

/// The bytes that run one request.
std::uint64_t Planner::minimum(int context, Precision precision) const {
  if (loader_ == nullptr) return measure(model_, least_capacity(context)).total_bytes;
  return measure(loader_->lay_out(model_.hardware, precision, context), least_capacity(context))
      .total_bytes;
}

/// Grows from the least that runs, spending first on what gains the most.
Capacity Planner::grow(std::uint64_t limit) const {
  Capacity capacity = least_capacity(context_);
  const int context_pages = capacity.pages;
  const auto raise = [&](int Capacity::*size, int most) {
    const auto with = [&](int value) {
      Capacity trial = capacity;
      trial.*size = value;
      // Each sequence in flight needs a row, its logits and a page.
      trial.rows = std::max(trial.rows, trial.sequences);
      trial.logit_rows = std::max(trial.logit_rows, trial.sequences);
      trial.pages = std::max(trial.pages, trial.sequences);
      return trial;
    };
    capacity = with(largest(capacity.*size, most, [&](int value) {
      return measure(model_, with(value)).total_bytes <= limit;
    }));
  };
  const model::Tuning tuning = model_.hardware->tuning(model_.precision);
  raise(&Capacity::sequences, options_.batch_size);
  raise(&Capacity::rows, std::min(tuning.ample_rows, capacity.sequences * context_));
  raise(&Capacity::pages, capacity.sequences * context_pages +
                              divide_up(options_.cache_tokens, model::page_positions));
  raise(&Capacity::logit_rows, std::min(tuning.ample_logit_rows, capacity.rows));

  Capacity drafting = capacity;
  drafting.draft_entries = sampling::Drafter::ample_entries;
  const bool drafts =
      options_.draft && capacity.logit_rows > 1 && measure(model_, drafting).total_bytes <= limit;
  return drafts ? drafting : capacity;
}

/// Why `least` does not fit, and the settings that would.
std::string Planner::refusal(const Plan& least, std::uint64_t limit, std::uint64_t usable) const {
  const bool by_budget = options_.memory > 0 && limit == options_.memory;
  const model::Hardware& hardware = *model_.hardware;
  std::string text = fmt::format(
      "{}{} at {} needs {}, and {} {}\n  ", scope_ == Scope::engine ? "an engine on " : "",
      model_.name, name_of(model_.precision), format_bytes(least.total_bytes),
      by_budget ? "the budget is" : "the memory that is free comes to", format_limit(limit));
  if (scope_ != Scope::engine)
    text += fmt::format("weights {}, ", format_bytes(least.weights_bytes));
  if (scope_ != Scope::model)
    text += fmt::format("one {}-token context {}, ", least.context, format_bytes(least.kv_bytes));
  text += fmt::format("scratch {}, {}the rest {}", format_bytes(least.scratch_bytes),
                      hardware.is_card() || scope_ == Scope::engine ? "" : "tokenizer and ",
                      format_bytes(least.other_bytes));
  if (hardware.is_card()) text += fmt::format("\n  on {}", least.device);
  if (const std::string users = hardware.other_users(); !users.empty())
    text += ", which is also held by " + users;
  if (least.total_bytes <= usable) {
    text += fmt::format("\n  try `memory = {} MiB`", divide_up(least.total_bytes, MiB(1)));
  }
  return text + remedies(limit);
}

/// Each precision from the one asked for down, with the context that fits, until one keeps it all.
std::string Planner::remedies(std::uint64_t limit) const {
  const int least_context = std::min(context_, model::page_positions);
  std::string text;
  Precision lowest = model_.precision;
  for (const Precision lower : {Precision::f32, Precision::f16, Precision::int8}) {
    if (lower > model_.precision ||
        (lower < model_.precision && (loader_ == nullptr || !loader_->runs_at(lower))))
      continue;
    lowest = lower;
    if (minimum(least_context, lower) > limit) continue;
    const int context = largest(least_context, context_,
                                [&](int tokens) { return minimum(tokens, lower) <= limit; });
    text += "\n  try";
    if (lower != model_.precision) text += fmt::format(" `precision = {}`", name_of(lower));
    if (context != context_) text += fmt::format(" `context = {}`", context);
    text += fmt::format(", which needs {}", format_bytes(minimum(context, lower)));
    if (context == context_) break;
  }
  if (!text.empty()) return text;
  return fmt::format(
      "\n  at {} and the shortest context it still needs {}; a smaller model may fit",
      name_of(lowest), format_bytes(minimum(least_context, lowest)));
}

}  // namespace gpt2::engine
