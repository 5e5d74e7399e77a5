#include "batch/open_engine.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "batch/json.hpp"
#include "gpt2/convert.hpp"
#include "hub/find_model.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

bool on_gpu(const gpt2::Plan& plan) { return plan.device.starts_with("cuda"); }

std::string summary(const EngineFlags& flags, const gpt2::Plan& plan) {
  const std::string threads = counted(static_cast<std::uint64_t>(plan.threads), "thread") + ", ";
  return fmt::format("{} on {}, {}{}, {}, batch {}, context {}", flags.model.name, plan.device,
                     on_gpu(plan) ? "" : threads, name_of(plan.precision),
                     size_text(plan.total_bytes), plan.batch_size, plan.context);
}

std::string plan_as_text(const gpt2::Plan& plan, std::uint64_t budget_bytes) {
  const auto row = [](const char* name, std::uint64_t bytes, const char* note = "") {
    return fmt::format("  {:<10}{:>10}{}\n", name, size_text(bytes), note);
  };
  const std::string beside =
      on_gpu(plan) ? row("driver", plan.driver_bytes,
                         "  more on the card, for CUDA and cuBLAS: an estimate") +
                         row("host", plan.host_bytes, "  of the computer's own memory")
                   : "";
  // A GPU's plan can be made with no card.
  const bool free_is_known = !on_gpu(plan) || plan.free_bytes > 0;
  return row("weights", plan.weights_bytes) + row("KV cache", plan.kv_bytes) +
         row("scratch", plan.scratch_bytes) + row("other", plan.other_bytes) +
         row("total", plan.total_bytes, plan.fits ? "  fits" : "  does not fit") + beside +
         row("minimum", plan.minimum_bytes, "  for one request at the full context") +
         (budget_bytes > 0 ? row("budget", budget_bytes) : "") +
         (free_is_known ? row("free", plan.free_bytes) : "");
}

std::string plan_as_json(const gpt2::Plan& plan, const gpt2::Options& options) {
  return json_line({
      {"fits", plan.fits},
      {"total_bytes", plan.total_bytes},
      {"weights_bytes", plan.weights_bytes},
      {"kv_bytes", plan.kv_bytes},
      {"scratch_bytes", plan.scratch_bytes},
      {"other_bytes", plan.other_bytes},
      {"host_bytes", on_gpu(plan) ? Json(plan.host_bytes) : Json()},
      {"driver_bytes", on_gpu(plan) ? Json(plan.driver_bytes) : Json()},
      {"minimum_bytes", plan.minimum_bytes},
      {"budget_bytes", options.memory > 0 ? Json(options.memory) : Json()},
      {"free_bytes", plan.free_bytes},
      {"batch_size", plan.batch_size},
      {"context", plan.context},
      {"cache_tokens", plan.cache_tokens},
      {"draft", plan.draft},
      {"threads", plan.threads},
      {"precision", name_of(plan.precision)},
      {"device", plan.device},
  });
}

/// Sets the budget to a share of what is free on the device that will run.
void take_share(const fs::path& folder, double share, gpt2::Options& options) {
  const auto share_of = [share](const gpt2::Plan& plan) {
    // 0 would mean no budget.
    return static_cast<std::uint64_t>(std::max(1.0, static_cast<double>(plan.free_bytes) * share));
  };
  const gpt2::Plan unbounded = take(gpt2::plan(folder, options));
  options.memory = share_of(unbounded);
  if (!on_gpu(unbounded) || options.device != gpt2::Device::automatic) return;

  // A model that fits the card may not fit the share.
  const gpt2::Plan bounded = take(gpt2::plan(folder, options));
  if (on_gpu(bounded)) return;
  say(Level::info, fmt::format("running on the CPU: the model needs {}, more than that share of {}",
                               size_text(unbounded.minimum_bytes), unbounded.device));
  options.device = gpt2::Device::cpu;
  options.memory = share_of(bounded);
}

gpt2::Options options_for(const fs::path& folder, const EngineFlags& flags, int requests,
                          std::optional<int> card) {
  gpt2::Options options = flags.options;
  options.gpu = card;
  if (options.batch_size == 0) {
    options.batch_size = std::clamp(requests, 1, EngineFlags::most_by_default);
  }
  options.tokenizer = path_of(flags.model.tokenizer.value_or(""));
  options.memory = flags.memory.bytes;
  if (flags.memory.share_of_free > 0) take_share(folder, flags.memory.share_of_free, options);
  options.on_log = log_message;
  return options;
}

/// Prints a plan for each engine. Fails if one does not fit.
void show_plans(const fs::path& folder, const EngineFlags& flags,
                std::span<const gpt2::Options> setups) {
  std::string shown;
  std::string refusal;
  for (const gpt2::Options& options : setups) {
    const gpt2::Plan plan = take(gpt2::plan(folder, options));
    shown += flags.json ? plan_as_json(plan, options)
                        : summary(flags, plan) + '\n' + plan_as_text(plan, options.memory);
    if (!plan.fits && refusal.empty()) refusal = plan.refusal;
  }
  write_output(shown);
  if (!refusal.empty()) fail(ErrorCode::out_of_memory, "{}", refusal);
}

gpt2::Engine load(const fs::path& folder, const EngineFlags& flags, gpt2::Options options) {
  ProgressBar bar("loading");
  options.on_progress = [&bar](double done) {
    bar.show(done);
    return !interrupted();
  };
  gpt2::Engine engine = take(gpt2::Engine::open(folder, options));
  say(Level::info, summary(flags, engine.plan()));
  return engine;
}

std::vector<gpt2::Engine> load_all(const fs::path& folder, const EngineFlags& flags, int requests) {
  std::vector<gpt2::Options> setups;
  for (const int card : flags.cards) setups.push_back(options_for(folder, flags, requests, card));
  if (setups.empty()) setups.push_back(options_for(folder, flags, requests, std::nullopt));
  if (flags.dry_run) {
    show_plans(folder, flags, setups);
    throw NothingLeftToDo();
  }

  // If a later card has too little memory, say so before the first one is loaded.
  for (const gpt2::Options& options : std::span(setups).subspan(1)) {
    const gpt2::Plan plan = take(gpt2::plan(folder, options));
    if (!plan.fits) fail(ErrorCode::out_of_memory, "{}", plan.refusal);
  }
  std::vector<gpt2::Engine> engines;
  engines.reserve(setups.size());
  for (const gpt2::Options& options : setups) engines.push_back(load(folder, flags, options));
  return engines;
}

void withdraw(gpt2::Engine& engine, gpt2::RequestId request) {
  engine.cancel(request);
  while (!engine.idle()) engine.step();
}

}  // namespace

void log_message(gpt2::LogLevel level, std::string_view message) {
  if (level == gpt2::LogLevel::warning) {
    say_once(Level::warning, message);
  } else {
    say_once(level == gpt2::LogLevel::info ? Level::info : Level::debug, message);
  }
}

fs::path find_model(EngineFlags& flags) {
  const Parts needed{.weights = true, .vocabulary = !flags.model.tokenizer};
  fs::path path = flags.model.search(flags.dry_run).find(flags.model.name, needed);
  flags.options.base = flags.model.find_base(path, needed, flags.dry_run);
  if (flags.precision_given) return path;
  gpt2::Precision& precision = flags.options.precision;
  if (precision == gpt2::Precision::automatic) precision = gpt2::Precision::int8;
  if (const auto held = take(gpt2::converted_precision(path)); held && held != precision) {
    // Only `score` defaults to f32. People publish its figures, so less precision earns a warning.
    const bool coarser = precision == gpt2::Precision::f32;
    precision = *held;
    say(coarser ? Level::warning : Level::info,
        fmt::format(
            "using {}, which the converted file holds{}", name_of(precision),
            coarser ? "; for exact scores, use the original model or convert it at f32" : ""));
  }
  return path;
}

void with_vocabulary(const EngineFlags& flags,
                     const std::function<void(const EngineFlags&)>& work) {
  try {
    return work(flags);
  } catch (const Failure& failure) {
    if (failure.code() != ErrorCode::no_vocabulary || flags.model.tokenizer) throw;
  }
  EngineFlags completed = flags;
  completed.model.tokenizer = flags.model.search(flags.dry_run).find_standard_vocabulary().string();
  work(completed);
}

std::vector<gpt2::Engine> open_engines(const fs::path& folder, const EngineFlags& flags,
                                       int requests) {
  if (flags.options.cudnn && flags.options.device == gpt2::Device::cpu) {
    fail(ErrorCode::invalid_input, "--cudnn needs a GPU; leave it out, or use --device cuda");
  }
  std::vector<gpt2::Engine> engines;
  with_vocabulary(flags, [&](const EngineFlags& completed) {
    engines = load_all(folder, completed, requests);
  });
  return engines;
}

gpt2::Engine open_engine(const fs::path& folder, const EngineFlags& flags, int requests) {
  if (flags.cards.size() > 1) {
    fail(ErrorCode::invalid_input,
         "only generate's and score's --input can be shared among cards; use --device cuda:{}",
         flags.cards.front());
  }
  return std::move(open_engines(folder, flags, requests).front());
}

void check_settings(gpt2::Engine& engine, gpt2::Request request) {
  request.prompt.clear();
  request.tokens = {0};
  // Cancelling gives an event for each sample, and there may be billions. Distinct samples are few,
  // and their number must be checked.
  if (!request.distinct) request.samples = 1;
  withdraw(engine, take(engine.submit(std::move(request))));
}

void check_settings(gpt2::Engine& engine, gpt2::ScoreRequest request) {
  request.text = std::string("a");
  withdraw(engine, take(engine.submit_score(std::move(request))));
}

}  // namespace cli
