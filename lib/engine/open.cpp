#include "engine/open.hpp"

#include "base/failure.hpp"
#include "engine/blueprint.hpp"

namespace gpt2::engine {
namespace {

Language read_language(const Blueprint& blueprint) {
  const model::Config& config = blueprint.model.config;
  const auto whole = std::make_shared<const text::Language>(blueprint.model.read_language());
  const text::Codec* codec = whole->codec.get();
  int textless = config.shape.vocabulary - codec->size();
  for (Token token = 0; token < codec->size(); ++token) {
    textless += int(codec->bytes(token).empty());
  }
  return {
      .whole = whole,
      .codec = codec,
      .vocabulary = config.shape.vocabulary,
      .context = blueprint.capacity.context,
      .first_token = whole->start_token,
      .last_token = whole->end_tokens.empty() ? std::nullopt : std::optional(whole->end_tokens[0]),
      .textless_tokens = textless};
}

void give_notices(const Blueprint& blueprint, const Options& options, const Log& log) {
  const model::Capacity& capacity = blueprint.capacity;
  if (!blueprint.why_cpu.empty()) log(LogLevel::info, "running on the CPU: {}", blueprint.why_cpu);
  if (capacity.sequences < options.batch_size) {
    log(LogLevel::warning, "the memory allows a batch of {}, not {}; the others wait their turn",
        capacity.sequences, options.batch_size);
  }
  if (capacity.pages < capacity.sequences * divide_up(capacity.context, model::page_positions)) {
    log(LogLevel::info, "the memory holds {} tokens at once; requests beyond that wait their turn",
        capacity.pages * model::page_positions);
  }
  log(LogLevel::debug, "batches of up to {} rows, {} of them with logits; {} cache pages",
      capacity.rows, capacity.logit_rows, capacity.pages);
}

Loaded build(Blueprint& blueprint, Precision precision, const Language& language, const Log& log,
             const formats::Checkpoint::Progress& progress) {
  Arena arena;
  // Declared after the arena, so that on a failure its workers stop first.
  std::unique_ptr<model::Backend> backend = blueprint.make_backend(precision);
  const auto lay_out = [&] {
    return Workspace(*backend, blueprint.capacity, blueprint.kernels, language.vocabulary, arena);
  };
  lay_out();
  arena = Arena(arena.taken());
  const Workspace workspace = lay_out();
  blueprint.model.read_checked(progress, [&](const auto& reading) { backend->load(reading); });
  if (blueprint.gpu) blueprint.plan.driver_bytes = blueprint.gpu->driver_bytes();
  progress(1);
  return {std::move(blueprint.plan), language,           blueprint.kernels, log,
          std::move(arena),          std::move(backend), workspace};
}

}  // namespace

Loaded load(const Location& location, const Options& options) {
  StandardFloats mode;
  const auto progress = [&](double done) {
    if (!options.on_progress || mode.as_host([&] { return options.on_progress(done); })) return;
    fail(ErrorCode::cancelled, "the load was cancelled");
  };

  Blueprint blueprint(location, options, Blueprint::Purpose::open);
  blueprint.warm_up();
  progress(0);
  const Language language = read_language(blueprint);
  const Log log(options.on_log);
  mode.as_host([&] { blueprint.model.give_notices(*language.whole, log); });
  const auto attempt = [&] {
    mode.as_host([&] { give_notices(blueprint, options, log); });
    return build(blueprint, blueprint.model.precision, language, log, progress);
  };

  try {
    return attempt();
  } catch (const Failure& failure) {
    // Another process may have taken the card's memory since the plan was made.
    const ErrorCode code = failure.error().code;
    if (!blueprint.gpu || (code != ErrorCode::device && code != ErrorCode::out_of_memory)) throw;
    blueprint.fall_back(failure.error());
  }
  blueprint.require_fit();
  return attempt();
}

}  // namespace gpt2::engine
