// The flags that choose a model and set up its engine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "flags/command_line.hpp"
#include "gpt2/engine.hpp"
#include "hub/find_model.hpp"

namespace cli {

struct ModelFlags {
  void add_to(CommandLine& command_line);

  ModelSearch search(bool dry_run = false) const;
  /// Finds or downloads the base of an adapter. Empty where the library needs none.
  std::filesystem::path find_base(const std::filesystem::path& model, Parts needed,
                                  bool dry_run = false) const;
  gpt2::Tokenizer open_tokenizer() const;

  std::string name = "gpt2";
  std::string models_dir = default_models_dir();
  std::optional<std::string> tokenizer = {};
  std::optional<std::string> base = {};
};

struct DeviceChoice {
  gpt2::Device device;
  std::vector<int> cards = {};  ///< Those of `cuda:2,3`.
};

DeviceChoice parse_device(const std::string& text);

/// At most one of the two is set. Neither means that there is no budget.
struct MemorySize {
  std::uint64_t bytes = 0;
  double share_of_free = 0;
};

struct EngineFlags {
  /// The batch's size without `--batch-size`, where there is work enough.
  static constexpr int most_by_default = 16;

  void add_to(CommandLine& command_line);
  void add_precision_to(CommandLine& command_line);
  /// For the programs that generate.
  Setting no_draft();

  ModelFlags model = {};
  gpt2::Options options = {.batch_size = 0, .device = gpt2::Device::automatic};
  std::vector<int> cards = {};  ///< Each gets an engine.
  bool precision_given = false;
  MemorySize memory = {};
  bool dry_run = false;
  bool json = false;
};

const char* name_of(gpt2::Precision precision);

}  // namespace cli
