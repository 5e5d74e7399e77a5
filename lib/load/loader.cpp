#include "load/loader.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/float_mode.hpp"
#include "base/machine.hpp"
#include "cpu/backend.hpp"
#include "cuda/backend.hpp"
#include "doctor/survey.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/files.hpp"

namespace gpt2::load {
namespace {

constexpr int default_most_threads = 8;

std::unique_ptr<const formats::Checkpoint> read_headers(const Location& location,
                                                        const Options& options) {
  const StandardFloats mode;
  return std::make_unique<formats::Checkpoint>(location, options);
}

/// The cause, without the fix.
std::string first_line(const Error& error) {
  return error.message.substr(0, error.message.find('\n'));
}

}  // namespace

int threads_for(const Options& options) {
  return options.threads > 0 ? options.threads : std::min(usable_cores(), default_most_threads);
}

Loader::Loader(const std::filesystem::path& path, const Options& options)
    : Loader(read_headers(locate(path), options), options) {}

Loader::Loader(std::span<const ModelFile> files, const Options& options)
    : Loader(read_headers(locate(files), options), options) {}

Loader::Loader(std::unique_ptr<const formats::Checkpoint> checkpoint, const Options& options)
    : options_(options),
      checkpoint_(std::move(checkpoint)),
      kernels_(cpu::choose_kernels()),
      host_bytes_(checkpoint_->memory_bytes() + checkpoint_->language_memory_bound()) {}

Loader::~Loader() = default;

const model::Config& Loader::config() const { return checkpoint_->config; }
Precision Loader::precision() const { return checkpoint_->precision; }
bool Loader::runs_at(Precision precision) const { return checkpoint_->runs_at(precision); }

bool Loader::may_fall_back() const {
  return options_.device == Device::automatic && !options_.cudnn;
}

void Loader::on_device(
    Purpose purpose, const Log& log,
    const std::function<void(const std::shared_ptr<model::Hardware>&)>& work) const {
  if (options_.device != Device::cpu) {
    try {
      return work(choose_gpu(purpose));
    } catch (const Failure& failure) {
      const Error& why = failure.error();
      const bool is_the_cards =
          why.code == ErrorCode::device || why.code == ErrorCode::out_of_memory;
      if (!is_the_cards || !may_fall_back()) throw;
      log(LogLevel::info, "running on the CPU: {}",
          why.code == ErrorCode::device ? first_line(why) : why.message);
    }
  }
  work(cpu::make_hardware(kernels_));
}

std::shared_ptr<model::Hardware> Loader::choose_gpu(Purpose purpose) const {
  if (options_.cudnn && precision() == Precision::f32) {
    fail(ErrorCode::device,
         "cuDNN has no fused attention at f32; use `precision = f16`, or leave out `cudnn`");
  }
  cuda::Card card;
  try {
    card = cuda::choose_card(options_.gpu);
  } catch (const Failure& failure) {
    if (purpose == Purpose::open || options_.memory == 0 || options_.gpu || may_fall_back()) throw;
    card.description =
        fmt::format("cuda (planned without a card: {})", first_line(failure.error()));
  }
  return cuda::make_hardware(card, config(), options_.cudnn, kernels_);
}

Model Loader::lay_out(const std::shared_ptr<model::Hardware>& hardware, Precision precision,
                      int context) const {
  Model model{checkpoint_->name(), config().shape, precision, context, kernels_, hardware};
  model.weights = hardware->pack(*checkpoint_, precision, context, threads_for(options_));
  model.footprint = model.weights->footprint();
  model.footprint.host += host_bytes_;
  return model;
}

void Loader::fill(Model& model, const Log& log, const model::Progress& progress) {
  if (!language_) {
    language_ = std::make_shared<const text::Language>(checkpoint_->read_language());
    checkpoint_->give_notices(*language_, log);
  }
  model.language = language_;
  model.options = options_;
  model.options.on_log = {};
  model.options.on_progress = {};
  checkpoint_->read_checked(progress, [&](const auto& reading) { model.weights->load(reading); });
}

}  // namespace gpt2::load
