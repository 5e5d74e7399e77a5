#include "engine/planner.hpp"

#include <algorithm>
#include <limits>

#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/machine.hpp"
#include "base/precision.hpp"
#include "cpu/backend.hpp"
#include "cpu/isa.hpp"
#include "cuda/self_test.hpp"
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
  if (options.device == Device::cpu && (options.gpu || options.cudnn)) {
    fail(ErrorCode::invalid_input, "{} is set, but the device is the CPU; choose the device cuda",
         options.gpu ? "gpu" : "cudnn");
  }
  if (options.cudnn && options.precision == Precision::f32) {
    fail(ErrorCode::device,
         "cuDNN has no fused attention at f32; use --precision f16, or leave out --cudnn");
  }
}

/// Taking the last of what is free would have the system end the host for its next allocation. On a
/// card, the graphs and cuBLAS's kernels for the real shapes are still to come.
std::uint64_t usable_part(std::uint64_t free, bool on_card) {
  const std::uint64_t headroom = std::clamp(free / 16, on_card ? MiB(96) : 0, MiB(256));
  return free - std::min(free, headroom);
}

/// The cause, without the fix.
std::string first_line(const Error& error) {
  return error.message.substr(0, error.message.find('\n'));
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
  Planner(const Blueprint& blueprint, const Options& options)
      : blueprint_(blueprint),
        options_(options),
        engine_bytes_(text::codec_memory_bound(*blueprint.model.vocabulary_folder) +
                      blueprint.model.memory_bytes() + sizeof(Runtime) + JobQueue::memory_bytes +
                      small_allocation_bytes) {}

  Plan measure(const Capacity& capacity, Precision precision) const {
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

  std::string refusal(const Plan& least, std::uint64_t limit, std::uint64_t usable) const {
    const bool by_budget = options_.memory > 0 && limit == options_.memory;
    const cuda::Gpu* gpu = blueprint_.gpu.get();
    const Precision precision = options_.precision;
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
      text += fmt::format(
          "\n  at {} and the shortest context it still needs {}; a smaller model may fit",
          name_of(lowest), format_bytes(bytes));
    }
    return text;
  }

 private:
  const Blueprint& blueprint_;
  const Options& options_;
  std::uint64_t engine_bytes_;  ///< What the engine holds beside its arena and its back end.
};

}  // namespace

Blueprint::Blueprint(const Location& location, const Options& options, Purpose purpose)
    : model(location, options.tokenizer.empty()
                          ? nullptr
                          : model::find_vocabulary(locate(options.tokenizer))),
      kernels(cpu::choose_kernels()),
      threads(options.threads > 0 ? options.threads
                                  : std::min(usable_cores(), default_most_threads)),
      options_(options) {
  check(options, model.config.shape);
  if (model.converted) model.converted->require(options.precision);
  if (options.device == Device::cpu) {
    fit();
    return;
  }
  try {
    choose_gpu(purpose);
    fit();
    if (may_fall_back()) require_fit();
  } catch (const Failure& failure) {
    fall_back(failure.error());
  }
}

void Blueprint::choose_gpu(Purpose purpose) {
  cuda::Card card;
  try {
    card = cuda::choose_card(options_.gpu);
  } catch (const Failure& failure) {
    if (purpose == Purpose::open || options_.memory == 0 || options_.gpu || may_fall_back()) throw;
    card.description =
        fmt::format("cuda (planned without a card: {})", first_line(failure.error()));
  }
  gpu = cuda::Gpu::make(card, model.config, options_.cudnn);
}

void Blueprint::warm_up() {
  const bool beyond_budget = options_.memory > 0 && plan.minimum_bytes > options_.memory;
  if (!gpu || beyond_budget) return require_fit();
  try {
    gpu->start();
    fit();
    require_fit();
    cuda::self_test(*gpu, model.config, options_.precision, capacity, kernels);
    fit();
    require_fit();
  } catch (const Failure& failure) {
    fall_back(failure.error());
    require_fit();
  }
}

std::unique_ptr<model::Backend> Blueprint::make_backend(Precision precision) const {
  return gpu ? gpu->make_backend(model, precision, kernels)
             : cpu::make_backend(model, precision, threads, kernels);
}

void Blueprint::fit() {
  const int context = options_.context > 0 ? options_.context : model.config.shape.positions;
  const std::optional<std::uint64_t> free = gpu ? gpu->free_bytes() : free_memory();
  const std::uint64_t usable =
      free ? usable_part(*free, gpu != nullptr) : std::numeric_limits<std::uint64_t>::max();
  const std::uint64_t limit = options_.memory > 0 ? std::min(options_.memory, usable) : usable;

  const Planner planner(*this, options_);
  capacity = planner.fit(context, limit);
  plan = planner.measure(capacity, options_.precision);
  plan.minimum_bytes = planner.minimum(context, options_.precision);
  plan.free_bytes = free ? usable : 0;
  plan.driver_bytes = gpu ? gpu->driver_bytes() : 0;
  plan.fits = plan.total_bytes <= limit;
  if (!plan.fits) plan.refusal = planner.refusal(plan, limit, usable);
}

void Blueprint::require_fit() const {
  if (!plan.fits) fail(ErrorCode::out_of_memory, "{}", plan.refusal);
}

bool Blueprint::may_fall_back() const {
  return options_.device == Device::automatic && !options_.cudnn;
}

void Blueprint::fall_back(const Error& why) {
  if (!may_fall_back()) throw Failure(why);
  why_cpu = why.code == ErrorCode::device ? first_line(why) : why.message;
  gpu.reset();
  fit();
}

}  // namespace gpt2::engine
