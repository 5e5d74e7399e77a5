#include "engine/blueprint.hpp"

#include <algorithm>
#include <limits>

#include "base/failure.hpp"
#include "base/machine.hpp"
#include "cpu/backend.hpp"
#include "cpu/isa.hpp"
#include "cuda/self_test.hpp"
#include "engine/planner.hpp"
#include "formats/files/files.hpp"
#include "gpt2/engine.hpp"

namespace gpt2::engine {
namespace {

constexpr int max_threads = 256;
constexpr int default_most_threads = 8;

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

}  // namespace

Blueprint::Blueprint(const Location& location, const Options& options, Purpose purpose)
    : model(location, options),
      kernels(cpu::choose_kernels()),
      threads(options.threads > 0 ? options.threads
                                  : std::min(usable_cores(), default_most_threads)),
      options_(options) {
  check(options, model.config.shape);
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
    cuda::self_test(*gpu, model.config, model.precision, capacity, kernels);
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
  plan = planner.measure(capacity, model.precision);
  plan.minimum_bytes = planner.minimum(context, model.precision);
  plan.precision = model.precision;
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
