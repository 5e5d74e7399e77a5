#include "model/model.hpp"

#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/host_files.hpp"
#include "model/companions.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace model {

Model::Model(const Location& location, std::shared_ptr<const Folder> vocabulary)
    : converted(checkpoint::ConvertedFile::open(location)),
      folder(converted ? converted : location.folder) {
  // First, since another architecture's tensors would only give a less useful error.
  require_gpt2(*folder);
  checkpoint = checkpoint::open_checkpoint(converted ? Location{folder} : location);
  checkpoint.quantized = converted && converted->precision() == Precision::int8;
  if (!checkpoint.notice.empty()) notices.push_back(checkpoint.notice);

  const Companions companions(folder, checkpoint, notices);
  config = companions.config();
  stages = forward_pass(config, find_weights(checkpoint, config));
  vocabulary_folder = vocabulary ? std::move(vocabulary) : companions.vocabulary();
}

std::unique_ptr<text::Codec> Model::load_codec(const Folder& from) const {
  std::unique_ptr<text::Codec> codec = text::load_codec(from);
  if (codec->size() > config.shape.vocabulary) {
    fail(ErrorCode::bad_model,
         "the vocabulary in {} has {} tokens, but {} sets vocab_size to {}; take both from the "
         "same model",
         from.name(), codec->size(), config.name, config.shape.vocabulary);
  }
  return codec;
}

void Model::read_checked(const Progress& progress,
                         const std::function<void(const Progress&)>& read) const {
  const double checking = checkpoint.has_checksums() ? 0.5 : 0;
  checkpoint.verify([&](double done) { progress(checking * done); });
  try {
    read([&](double done) { progress(checking + (1 - checking) * done); });
  } catch (const Failure& failure) {
    // A wrong value is more likely damage than the training's fault.
    if (converted && failure.error().code == ErrorCode::bad_model) converted->verify();
    throw;
  }
  if (converted) converted->verify();
}

std::uint64_t Model::memory_bytes() const {
  return checkpoint.memory_bytes() + 3 * stages.capacity() * sizeof(Stage) +
         (converted ? converted->memory_bytes() : 0);
}

std::shared_ptr<const Folder> find_vocabulary(const Location& location) {
  const bool beside = text::has_vocabulary(*location.folder);
  try {
    if (auto converted = checkpoint::ConvertedFile::open(location)) return converted;
  } catch (const Failure&) {
    // A folder's own vocabulary serves even while its weights are missing or broken.
    if (!beside || !location.file.empty()) throw;
  }
  if (beside) return location.folder;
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

Result<Tokenizer> Tokenizer::open(std::span<const ModelFile> model) noexcept {
  return guarded(
      [&] { return Tokenizer(text::load_codec(*model::find_vocabulary(locate(model)))); });
}

}  // namespace gpt2
