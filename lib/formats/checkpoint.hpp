#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "formats/adapter/peft.hpp"
#include "formats/weights/converted_file.hpp"
#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"
#include "model/stages.hpp"
#include "text/language.hpp"

namespace gpt2::formats {

class TokenizerFiles;

/// A model as its files describe it, with every tensor and setting accounted for. The files stay
/// open while it lives, so that the weights can be read.
struct Checkpoint : model::Network {
  /// Of the options, `precision`, `tokenizer` and `base` count.
  Checkpoint(const Location& named, const Options& options);

  using Progress = std::function<void(double done)>;

  /// What a message should call it.
  const std::string& name() const { return folder->name(); }
  /// False only for a converted file that holds another precision.
  bool runs_at(Precision other) const { return !converted || converted->runs_at(other); }

  /// Fails if the vocabulary cannot be the model's.
  text::Language read_language() const;
  /// Logs what was read, chosen or assumed.
  void give_notices(const text::Language& language, const Log& log) const;
  /// Runs `read`, which reads the weights, and checks the files for damage.
  void read_checked(const Progress& progress,
                    const std::function<void(const Progress&)>& read) const;

  /// The most that it held while it was opened.
  std::uint64_t memory_bytes() const;
  /// The most that `read_language` holds at any moment, and so its result too.
  std::uint64_t language_memory_bound() const;

  std::unique_ptr<Adapter> adapter;                ///< Null for a whole model.
  std::shared_ptr<const ConvertedFile> converted;  ///< Null unless the weights are in such a file.
  Precision precision = Precision::int8;           ///< The one asked for, with `automatic` settled.
  std::shared_ptr<const Folder> folder;  ///< For an adapter, its files and then its base's.
  std::shared_ptr<const Folder> vocabulary_folder;
  bool foreign_vocabulary = false;   ///< The user named a folder other than the model's for it.
  std::vector<std::string> notices;  ///< For the log: what was chosen or assumed.
  StateDict state_dict;
  model::Weights weights;  ///< With the adapter merged.

 private:
  void check_base(const Options& options) const;
  /// Takes the one that `options` names, or else the model's own.
  void choose_vocabulary(const Options& options,
                         const std::function<std::shared_ptr<const Folder>()>& find_own);
  const TokenizerFiles& tokenizer_files() const;

  /// The vocabulary's size, once it is read. The embedding's further rows are padding.
  mutable int tokens_in_use_ = 0;
  mutable std::shared_ptr<const TokenizerFiles> tokenizer_files_;  ///< Opened at its first use.
};

/// The folder that holds a model's vocabulary, or else the model's own. Needs no weights.
std::shared_ptr<const Folder> find_vocabulary(const Location& location,
                                              const std::filesystem::path& chosen_base = {});
/// A model's language, read without its weights.
text::Language read_language(const Location& location,
                             const std::filesystem::path& chosen_base = {});

}  // namespace gpt2::formats
