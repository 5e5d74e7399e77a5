// How a model or an engine is set up, and the memory and time that it takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gpt2/model_file.hpp"
#include "gpt2/result.hpp"

namespace gpt2 {

// NOLINTBEGIN(readability-identifier-naming): units keep their own spelling.
constexpr std::uint64_t MiB(double count) { return static_cast<std::uint64_t>(count * 1048576); }
constexpr std::uint64_t GiB(double count) { return MiB(count * 1024); }
// NOLINTEND(readability-identifier-naming)

/// How weights are held. They are converted from the checkpoint's own type as they load.
enum class Precision {
  int8,
  f16,
  f32,
  automatic,  ///< int8, but f16 for a file that was converted at f16.
};

enum class Device {
  cpu,
  cuda,       ///< Never falls back.
  automatic,  ///< A usable GPU, else the CPU, with the reason in the log.
};

enum class LogLevel { debug, info, warning };

struct Options {
  /// Most bytes that what is opened may hold, during the load too. 0 takes what the batch needs,
  /// within what is free. On a GPU it bounds the card's memory, and not the host's.
  std::uint64_t memory = 0;
  int batch_size = 1;  ///< Most samples and texts in flight. The others wait their turn.
  int context = 0;     ///< Tokens kept for each request. 0 is the model's own limit.
  int threads = 0;     ///< The caller's included. 0 is the usable physical cores, up to 8.
  Precision precision = Precision::automatic;
  Device device = Device::cpu;
  /// Which card, by CUDA's numbering. Without it, the usable one with the most free memory.
  std::optional<int> gpu = {};
  bool cudnn = false;  ///< On a GPU, prompts use cuDNN's attention. Refused where it cannot serve.
  std::filesystem::path tokenizer = {};  ///< Where the vocabulary is, if not with the model.

  /// Called on the caller's thread. The library prints nothing itself.
  std::function<void(LogLevel, std::string_view message)> on_log = {};
  /// Called often during `Engine::open`, with the share done, from 0 to 1. False cancels.
  std::function<bool(double done)> on_progress = {};

  std::filesystem::path base = {};  ///< A LoRA adapter's base, if not the one that it names.

  /// Room in the prefix cache for texts that have ended, beyond what the batch needs.
  int cache_tokens = 0;
  /// Guesses next tokens, so that one pass can give several. The text stays the same.
  bool draft = true;
};

struct ModelShape {
  int layers = 0;
  int heads = 0;
  int width = 0;
  int inner_width = 0;  ///< Of the feed-forward block.
  int vocabulary = 0;
  int positions = 0;  ///< The longest context.
};

struct Plan {
  bool fits = false;
  std::string refusal = {};  ///< Unless it fits: the numbers, and settings that would.

  std::uint64_t total_bytes = 0;  ///< The sum of the next four.
  std::uint64_t weights_bytes = 0;
  std::uint64_t kv_bytes = 0;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t other_bytes = 0;    ///< Tokenizer, bookkeeping and thread stacks.
  std::uint64_t minimum_bytes = 0;  ///< The least budget that runs one request at full context.
  std::uint64_t free_bytes = 0;     ///< What the device had to give.
  /// On a GPU, beside the total: the host's memory, and what the driver and its libraries take of
  /// the card's. `plan` can only estimate the second.
  std::uint64_t host_bytes = 0;
  std::uint64_t driver_bytes = 0;

  int batch_size = 0;  ///< The budget may have lowered it.
  int context = 0;
  int threads = 0;
  std::string device = {};  ///< For people: "cpu (avx2)".
  ModelShape model = {};
  Precision precision = Precision::int8;  ///< Never `automatic`.
  int cache_tokens = 0;                   ///< The budget may have lowered it.
  bool draft = false;                     ///< A tight budget turns it off.
  /// Beside the total: the most that waiting requests may hold. It is what the budget has to spare,
  /// from 4 MiB to 256 MiB. An idle engine takes one request of any size.
  std::uint64_t queue_bytes = 0;
};

struct StageTime {
  std::string_view stage = {};  ///< For people. The stages may change between releases.
  std::chrono::nanoseconds time = {};
};

/// What `Engine::open` would take, from the model's headers alone. A model that does not fit is
/// no error here: `fits` is false, and the figures are those of the smallest plan.
Result<Plan> plan(const std::filesystem::path& model, const Options& options = {}) noexcept;
Result<Plan> plan(std::span<const ModelFile> model, const Options& options = {}) noexcept;

}  // namespace gpt2
