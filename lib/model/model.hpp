#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/log.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/converted_file.hpp"
#include "model/config.hpp"
#include "model/stages.hpp"
#include "text/codec.hpp"

namespace gpt2::model {

/// All that a model's headers tell. Its files stay open while it lives, for the load.
struct Model : Network {
  /// Without `vocabulary`, it looks for one where the checkpoint's own tools leave it.
  explicit Model(const Location& location, std::shared_ptr<const Folder> vocabulary = {});

  using Progress = std::function<void(double done)>;

  /// Fails if the vocabulary in `from` cannot be the model's.
  std::unique_ptr<text::Codec> load_codec(const Folder& from) const;
  /// Logs the notices, and a warning if `codec` may be another model's.
  void give_notices(const text::Codec& codec, const Log& log) const;
  /// Runs `read`, which reads the weights, and checks whatever checksums they have.
  void read_checked(const Progress& progress,
                    const std::function<void(const Progress&)>& read) const;

  /// The most that it held while it was opened.
  std::uint64_t memory_bytes() const;

  std::shared_ptr<const checkpoint::ConvertedFile> converted;  ///< Null, or the same as `folder`.
  std::shared_ptr<const Folder> folder;
  std::shared_ptr<const Folder> vocabulary_folder;
  bool foreign_vocabulary = false;    ///< The user named a folder other than the model's for it.
  std::vector<std::string> notices;   ///< For the log: what was chosen or assumed.
  checkpoint::Checkpoint checkpoint;  ///< Its tensors go by Hugging Face's names.
};

/// The folder that holds a model's vocabulary, or else the model's own. Needs no weights.
std::shared_ptr<const Folder> find_vocabulary(const Location& location);

}  // namespace gpt2::model
