#include "model/model.hpp"

#include "base/failure.hpp"
#include "base/files.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace model {

Model::Model(const Location& location, std::shared_ptr<const Folder> vocabulary)
    : folder(location.folder),
      vocabulary_folder(vocabulary ? std::move(vocabulary) : find_vocabulary(location)),
      config(read_config(*folder)),
      checkpoint(checkpoint::open_checkpoint(*folder)),
      stages(forward_pass(config, find_weights(checkpoint, config))) {}

std::uint64_t Model::memory_bytes() const {
  return checkpoint.memory_bytes() + 3 * stages.capacity() * sizeof(Stage);
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location) { return location.folder; }

}  // namespace model

// Here, since where a vocabulary lies depends on the checkpoint's format.
Result<Tokenizer> Tokenizer::open(const std::filesystem::path& path) noexcept {
  return guarded(
      [&] { return Tokenizer(text::load_codec(*model::find_vocabulary(locate(path)))); });
}

}  // namespace gpt2
