#include "engine/planner.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/machine.hpp"
#include "base/precision.hpp"
#include "cpu/backend.hpp"
#include "cpu/isa.hpp"
#include "engine/runtime.hpp"
#include "engine/workspace.hpp"

namespace gpt2::engine {
namespace {

using model::Capacity;

constexpr int max_threads = 256;
constexpr int default_most_threads = 8;
/// Rows in a batch. Below the first, prompts crawl. Above the second, they gain nothing.
constexpr int least_rows = 24;
constexpr int ample_rows = 192;
/// With fewer, scoring waits for the head's weights to come from memory.
constexpr int ample_logit_rows = 48;
/// The C library's and the engine's own small allocations: names, messages, the log.
constexpr std::uint64_t small_allocation_bytes = 256 << 10;

void check(const Options& options, const ModelShape& shape) {
  const auto require = [](std::string_view name, int value, int least, int most) {
    if (value >= least && value <= most) return;
    fail(ErrorCode::invalid_input, "{} is {}, but must be from {} to {}", name, value, least, most);
  };
  require("batch_size", options.batch_size, 1, Engine::max_requests);
  require("threads", options.threads, 0, max_threads);
  require("context", options.context, 0, shape.positions);
  if (options.device == Device::cuda) {
    fail(ErrorCode::device, "this build of libgpt2 has no CUDA back end; use the device cpu");
  }
}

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

class Planner {
 public:
  Planner(const Blueprint& blueprint, const Options& options, int threads)
      : blueprint_(blueprint),
        options_(options),
        threads_(threads),
        outside_arena_(text::codec_memory_bound(*blueprint.model.vocabulary_folder) +
                       blueprint.model.memory_bytes() + blueprint.backend->overhead_bytes() +
                       sizeof(Runtime) + JobQueue::memory_bytes + small_allocation_bytes) {}

  std::uint64_t outside_arena() const { return outside_arena_; }

  Plan measure(const Capacity& capacity, Precision precision) const {
    Arena counter;
    const auto backend =
        cpu::make_backend(blueprint_.model, precision, threads_, blueprint_.kernels);
    const ModelShape& shape = blueprint_.model.config.shape;
    const Workspace counted(*backend, capacity, blueprint_.kernels, shape.vocabulary, counter);
    return {.total_bytes = counter.taken() + outside_arena_,
            .weights_bytes = counter.taken(Use::weights),
            .kv_bytes = counter.taken(Use::kv),
            .scratch_bytes = counter.taken(Use::scratch),
            .other_bytes = counter.taken(Use::other) + outside_arena_,
            .batch_size = capacity.sequences,
            .context = capacity.context,
            .threads = threads_,
            .device = backend->name(),
            .model = shape};
  }

  std::uint64_t minimum(int context, Precision precision) const {
    return measure(least_capacity(context), precision).total_bytes;
  }

  /// Grows from the least that runs, spending first on what gains the most.
  Capacity fit(int context, std::uint64_t limit) const {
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
        return measure(with(value), options_.precision).total_bytes <= limit;
      }));
    };
    grow(&Capacity::sequences, options_.batch_size);
    grow(&Capacity::rows, std::min(ample_rows, capacity.sequences * context));
    grow(&Capacity::pages, capacity.sequences * context_pages);
    grow(&Capacity::logit_rows, std::min(ample_logit_rows, capacity.rows));
    return capacity;
  }

  std::string refusal(const Plan& least, std::uint64_t limit) const {
    const bool by_budget = limit == options_.memory;
    const Precision precision = options_.precision;
    std::string text = fmt::format(
        "{} at {} needs {}, and {} {}\n"
        "  weights {}, one {}-token context {}, scratch {}, tokenizer and the rest {}",
        blueprint_.model.folder->name(), name_of(precision), format_bytes(least.total_bytes),
        by_budget ? "the budget is" : "the memory that is free comes to", format_limit(limit),
        format_bytes(least.weights_bytes), least.context, format_bytes(least.kv_bytes),
        format_bytes(least.scratch_bytes), format_bytes(least.other_bytes));
    if (least.total_bytes <= least.free_bytes) {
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
      text += fmt::format(
          "\n  at {} and the shortest context it still needs {}; a smaller model may fit",
          name_of(lowest), format_bytes(bytes));
    }
    return text;
  }

 private:
  const Blueprint& blueprint_;
  const Options& options_;
  int threads_;
  std::uint64_t outside_arena_;
};

}  // namespace

Blueprint::Blueprint(const Location& location, const Options& options)
    : model(location, options.tokenizer.empty()
                          ? nullptr
                          : model::find_vocabulary(locate(options.tokenizer))),
      kernels(cpu::choose_kernels()) {
  check(options, model.config.shape);
  if (model.converted) model.converted->require(options.precision);
  const int context = options.context > 0 ? options.context : model.config.shape.positions;
  const int threads =
      options.threads > 0 ? options.threads : std::min(usable_cores(), default_most_threads);
  backend = cpu::make_backend(model, options.precision, threads, kernels);

  // Taking the last of what is free would have the system end the host for its next allocation.
  const std::uint64_t free = free_memory();
  const std::uint64_t usable = free - std::min(free / 16, MiB(256));
  const std::uint64_t limit = options.memory > 0 ? std::min(options.memory, usable) : usable;

  const Planner planner(*this, options, threads);
  capacity = planner.fit(context, limit);
  plan = planner.measure(capacity, options.precision);
  plan.minimum_bytes = planner.minimum(context, options.precision);
  plan.free_bytes = usable;
  plan.fits = plan.total_bytes <= limit;
  if (!plan.fits) plan.refusal = planner.refusal(plan, limit);
  arena_bytes = plan.total_bytes - planner.outside_arena();
}

}  // namespace gpt2::engine
