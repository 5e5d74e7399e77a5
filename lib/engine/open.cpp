// Opening is a straight line: read the headers, plan, allocate, fill.
#include <utility>

#include "base/failure.hpp"
#include "engine/planner.hpp"
#include "engine/runtime.hpp"
#include "gpt2/engine.hpp"

namespace gpt2 {
namespace engine {
namespace {

using load::Loader;
using Hardware = std::shared_ptr<model::Hardware>;

constexpr int max_threads = 256;
constexpr int max_cache_tokens = 1 << 26;

/// Sets our floating-point mode, and runs the host's callbacks in the host's.
class Opening {
 public:
  explicit Opening(const Options& options) : options_(options) {}

  Log log() {
    if (!options_.on_log) return Log({});
    return Log([this](LogLevel level, std::string_view message) {
      mode_.as_host([&] { options_.on_log(level, message); });
    });
  }

  /// For a part of the work, which runs from `from` to `to` of the whole.
  model::Progress progress(double from, double to) {
    return [this, from, to](double done) {
      if (!options_.on_progress ||
          mode_.as_host([&] { return options_.on_progress(from + done * (to - from)); }))
        return;
      fail(ErrorCode::cancelled, "the load was cancelled");
    };
  }

 private:
  const Options& options_;
  StandardFloats mode_;
};

void check_ranges(const Options& options, int longest_context) {
  const auto require = [](std::string_view name, int value, int least, int most) {
    if (value >= least && value <= most) return;
    fail(ErrorCode::invalid_input, "{} is {}, but must be from {} to {}", name, value, least, most);
  };
  require("batch_size", options.batch_size, 1, Engine::max_requests);
  require("threads", options.threads, 0, max_threads);
  require("context", options.context, 0, longest_context);
  require("cache_tokens", options.cache_tokens, 0, max_cache_tokens);
}

/// Checks the options for a model that is still to be loaded, and returns its context.
int check(const Options& options, const Loader& loader) {
  const int positions = loader.config().shape.positions;
  check_ranges(options, positions);
  if (options.device == Device::cpu && (options.gpu || options.cudnn)) {
    fail(ErrorCode::invalid_input, "{} is set, but the device is the CPU; choose the device cuda",
         options.gpu ? "gpu" : "cudnn");
  }
  return options.context > 0 ? options.context : positions;
}

/// Checks the options for an engine on a model that is loaded.
const load::Model& check(const Options& options, const void* untyped_model) {
  if (untyped_model == nullptr)
    fail(ErrorCode::invalid_input, "the model is not open: its `open` failed, or it was moved");
  const auto& model = *static_cast<const load::Model*>(untyped_model);
  check_ranges(options, model.context);
  const auto refuse_if = [](bool differs, std::string_view name) {
    if (differs)
      fail(ErrorCode::invalid_input,
           "`{}` differs from the shared model's; set it in `Model::open`", name);
  };
  refuse_if(options.precision != Precision::automatic && options.precision != model.precision,
            "precision");
  refuse_if(options.device == Device::cuda && !model.hardware->is_card(), "device");
  refuse_if(options.gpu && options.gpu != model.options.gpu, "gpu");
  refuse_if(options.cudnn && !model.options.cudnn, "cudnn");
  refuse_if(!options.tokenizer.empty() && options.tokenizer != model.options.tokenizer,
            "tokenizer");
  refuse_if(!options.base.empty() && options.base != model.options.base, "base");
  return model;
}

Sizing fitting(Sizing sizing) {
  if (!sizing.plan.fits) fail(ErrorCode::out_of_memory, "{}", sizing.plan.refusal);
  return sizing;
}

/// A card takes memory for itself as it starts and as it runs its first kernels, so the plan is
/// made again after each. What is beyond the budget is refused before the card is touched.
void warm_up(Scope scope, const load::Model& model, const Planner& planner, const Loader& loader,
             const Options& options, const Log& log) {
  const Sizing estimate = planner.fit();
  if (loader.may_fall_back() ||
      (options.memory > 0 && estimate.plan.minimum_bytes > options.memory))
    fitting(estimate);
  model.hardware->start();
  const model::Capacity capacity = fitting(planner.fit()).capacity;
  model.hardware->self_test(loader.config(), model.precision,
                            scope == Scope::both ? std::optional(capacity) : std::nullopt, log);
}

void give_notices(const Sizing& sizing, const Options& options, const Log& log) {
  const model::Capacity& capacity = sizing.capacity;
  if (capacity.sequences < options.batch_size) {
    log(LogLevel::warning, "the memory allows a batch of {}, not {}; the others wait their turn",
        capacity.sequences, options.batch_size);
  }
  if (capacity.pages < capacity.sequences * divide_up(capacity.context, model::page_positions)) {
    log(LogLevel::info, "the memory holds {} tokens at once; requests beyond that wait their turn",
        capacity.pages * model::page_positions);
  }
  if (sizing.plan.cache_tokens < options.cache_tokens) {
    log(LogLevel::warning, "the memory allows a prefix cache of {} tokens, not {}",
        sizing.plan.cache_tokens, options.cache_tokens);
  }
  log(LogLevel::debug,
      "batches of up to {} rows, {} of them with logits; {} pages of KV cache; drafts {}",
      capacity.rows, capacity.logit_rows, capacity.pages, sizing.plan.draft ? "on" : "off");
}

std::shared_ptr<Runtime> start_engine(std::shared_ptr<const load::Model> model, Sizing sizing,
                                      const Options& options, const model::Progress& progress) {
  auto backend = model->weights->make_backend(sizing.capacity, sizing.plan.threads);
  backend->allocate(progress);
  if (sizing.plan.driver_bytes > 0) sizing.plan.driver_bytes = model->hardware->driver_bytes();
  return std::make_shared<Runtime>(std::move(model), std::move(sizing.plan), sizing.capacity,
                                   std::move(backend), Log(options.on_log));
}

struct Opened {
  std::shared_ptr<const load::Model> model;
  std::shared_ptr<Runtime> runtime;  ///< Null for the scope `model`.
};

Opened open(Scope scope, Loader loader, const Options& options) {
  const int context = check(options, loader);
  Opening opening(options);
  const Log log = opening.log();
  Opened opened;
  loader.on_device(Loader::Purpose::open, log, [&](const Hardware& hardware) {
    const auto model =
        std::make_shared<load::Model>(loader.lay_out(hardware, loader.precision(), context));
    const Planner planner(scope, *model, &loader, options);
    if (hardware->is_card()) warm_up(scope, *model, planner, loader, options, log);
    const Sizing sizing = fitting(planner.fit());
    model->plan = sizing.plan;

    // Clearing a byte of the KV cache takes about a quarter of the time of loading one.
    const auto weights_bytes = double(sizing.plan.weights_bytes);
    const double weights_share = weights_bytes / (weights_bytes + double(sizing.plan.kv_bytes) / 4);
    opening.progress(0, 1)(0);
    loader.fill(*model, log, opening.progress(0, weights_share));
    if (scope == Scope::both) {
      give_notices(sizing, options, log);
      opened.runtime = start_engine(model, sizing, options, opening.progress(weights_share, 1));
    }
    opened.model = model;
  });
  opening.progress(0, 1)(1);
  return opened;
}

std::shared_ptr<Runtime> open_on(const std::shared_ptr<const void>& untyped_model,
                                 const Options& options) {
  const load::Model& model = check(options, untyped_model.get());
  Opening opening(options);
  const Sizing sizing = fitting(Planner(Scope::engine, model, nullptr, options).fit());
  give_notices(sizing, options, opening.log());
  auto runtime = start_engine({untyped_model, &model}, sizing, options, opening.progress(0, 1));
  opening.progress(0, 1)(1);
  return runtime;
}

Plan plan_for(Scope scope, const Loader& loader, const Options& options) {
  const int context = check(options, loader);
  const StandardFloats mode;
  Sizing sizing;
  loader.on_device(Loader::Purpose::plan, Log({}), [&](const Hardware& hardware) {
    const load::Model model = loader.lay_out(hardware, loader.precision(), context);
    sizing = Planner(scope, model, &loader, options).fit();
    if (hardware->is_card() && loader.may_fall_back()) fitting(sizing);
  });
  return sizing.plan;
}

}  // namespace
}  // namespace engine

using engine::Scope;

Result<Engine> Engine::open(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded([&] {
    return Engine(engine::open(Scope::both, {model, options}, options).runtime);
  });
}

Result<Engine> Engine::open(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded([&] {
    return Engine(engine::open(Scope::both, {model, options}, options).runtime);
  });
}

Result<Model> Model::open(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded([&] {
    return Model(engine::open(Scope::model, {model, options}, options).model);
  });
}

Result<Model> Model::open(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded([&] {
    return Model(engine::open(Scope::model, {model, options}, options).model);
  });
}

Result<Plan> plan(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded([&] { return engine::plan_for(Scope::both, {model, options}, options); });
}

Result<Plan> plan(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded([&] { return engine::plan_for(Scope::both, {model, options}, options); });
}

Result<Plan> Model::plan(const std::filesystem::path& model, const Options& options) noexcept {
  return guarded([&] { return engine::plan_for(Scope::model, {model, options}, options); });
}

Result<Plan> Model::plan(std::span<const ModelFile> model, const Options& options) noexcept {
  return guarded([&] { return engine::plan_for(Scope::model, {model, options}, options); });
}

Result<Engine> Engine::open(const Model& model, const Options& options) noexcept {
  return guarded([&] { return Engine(engine::open_on(model.model_, options)); });
}

Result<Plan> plan(const Model& model, const Options& options) noexcept {
  return guarded([&] {
    const StandardFloats mode;
    return engine::Planner(Scope::engine, engine::check(options, model.model_.get()), nullptr,
                           options)
        .fit()
        .plan;
  });
}

}  // namespace gpt2
