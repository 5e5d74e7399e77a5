// From a checkpoint's files to a model. The rest of the library meets no file format.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/log.hpp"
#include "model/backend.hpp"
#include "text/language.hpp"

namespace gpt2::formats {
struct Checkpoint;
}

namespace gpt2::load {

/// What engines share. Until `Loader::fill`, it has only counted its memory.
struct Model {
  std::string name;  ///< What a message should call it.
  ModelShape shape;
  Precision precision;
  int context;
  const kernels::Kernels& kernels;  ///< For the sampler, on any device.
  std::shared_ptr<model::Hardware> hardware;
  std::unique_ptr<model::PackedWeights> weights = {};
  model::Footprint footprint = {};  ///< With the tokenizer, and all that the load holds.

  std::shared_ptr<const text::Language> language = {};
  Options options = {};  ///< Those that it was opened with, without the callbacks.
  Plan plan = {};
};

/// Has read a checkpoint's headers, and keeps its files open.
class Loader {
 public:
  /// `options` must outlive it.
  Loader(const std::filesystem::path& path, const Options& options);
  Loader(std::span<const ModelFile> files, const Options& options);
  ~Loader();

  const model::Config& config() const;
  Precision precision() const;
  /// False for a converted file that holds another precision.
  bool runs_at(Precision precision) const;

  /// A plan may be for a card that is not there.
  enum class Purpose { plan, open };
  /// Calls `work` with the device that the options ask for. If that fails on a card, and
  /// `Device::automatic` allows it, this logs why and calls it again with the CPU.
  void on_device(Purpose purpose, const Log& log,
                 const std::function<void(const std::shared_ptr<model::Hardware>&)>& work) const;
  bool may_fall_back() const;

  Model lay_out(const std::shared_ptr<model::Hardware>& hardware, Precision precision,
                int context) const;
  /// Reads the tokenizer, and then allocates and reads the weights.
  void fill(Model& model, const Log& log, const model::Progress& progress);

 private:
  Loader(std::unique_ptr<const formats::Checkpoint> checkpoint, const Options& options);
  std::shared_ptr<model::Hardware> choose_gpu(Purpose purpose) const;

  const Options& options_;
  std::unique_ptr<const formats::Checkpoint> checkpoint_;
  const kernels::Kernels& kernels_;
  std::uint64_t host_bytes_;
  std::shared_ptr<const text::Language> language_;
};

/// `Options::threads`, with its default settled.
int threads_for(const Options& options);

}  // namespace gpt2::load
