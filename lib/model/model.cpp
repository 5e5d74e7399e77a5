#include "model/model.hpp"

#include "base/failure.hpp"
#include "base/files.hpp"
#include "model/companions.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace model {

Model::Model(const Location& location, std::shared_ptr<const Folder> vocabulary)
    : folder(location.folder) {
  // First, since another architecture's tensors would only give a less useful error.
  require_gpt2(*folder);
  checkpoint = checkpoint::open_checkpoint(location);
  if (!checkpoint.notice.empty()) notices.push_back(checkpoint.notice);

  const Companions companions(folder, checkpoint, notices);
  config = companions.config();
  stages = forward_pass(config, find_weights(checkpoint, config));
  vocabulary_folder = vocabulary ? std::move(vocabulary) : companions.vocabulary();
}

std::uint64_t Model::memory_bytes() const {
  return checkpoint.memory_bytes() + 3 * stages.capacity() * sizeof(Stage);
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location) {
  if (text::has_vocabulary(*location.folder)) return location.folder;
  checkpoint::Checkpoint checkpoint;
  try {
    checkpoint = checkpoint::open_checkpoint(location, checkpoint::Need::shapes);
  } catch (const Failure&) {
    return location.folder;  // What is wanted is a vocabulary, so the error should be about that.
  }
  std::vector<std::string> notices;
  return Companions(location.folder, checkpoint, notices).vocabulary();
}

}  // namespace model

// Here, since where a vocabulary lies depends on the checkpoint's format.
Result<Tokenizer> Tokenizer::open(const std::filesystem::path& path) noexcept {
  return guarded(
      [&] { return Tokenizer(text::load_codec(*model::find_vocabulary(locate(path)))); });
}

}  // namespace gpt2
