#include "model/model.hpp"

#include <filesystem>

#include "base/disk.hpp"
#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/host_files.hpp"
#include "base/units.hpp"
#include "model/companions.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace model {
namespace {

/// Vocabularies are padded to a round number. A larger gap is more likely a mix-up.
constexpr int usual_padding = 1024;

/// nanoGPT gives a model as many tokens as its data has characters, that padded, or its default.
bool fits_characters(int vocabulary, int characters) {
  return vocabulary == characters || vocabulary == round_up(characters, 64) ||
         vocabulary == padded_gpt2_vocabulary;
}

bool same_place(const Folder& a, const Folder& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(path_of(a.name()), path_of(b.name()), ignored);
}

}  // namespace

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
  if (config.tied_head && has_own_head(checkpoint, config)) {
    config.tied_head = false;
    notices.push_back(fmt::format(
        "using the lm_head.weight in {}, which differs from wte.weight, though {} ties them",
        checkpoint.name, config.name));
  }
  stages = forward_pass(config, find_weights(checkpoint, config));
  foreign_vocabulary = vocabulary && !same_place(*vocabulary, *folder);
  vocabulary_folder = vocabulary ? std::move(vocabulary) : companions.vocabulary();
}

std::unique_ptr<text::Codec> Model::load_codec(const Folder& from) const {
  std::unique_ptr<text::Codec> codec = text::load_codec(from);
  const int size = config.shape.vocabulary;
  const auto mismatch = [&](std::string_view otherwise) {
    fail(ErrorCode::bad_model,
         "the vocabulary in {} has {} tokens, but {} sets vocab_size to {}; take both from the "
         "same model{}",
         from.name(), codec->size(), config.name, size, otherwise);
  };
  if (codec->size() > size) mismatch("");
  if (codec->is_characters() && !fits_characters(size, codec->size())) mismatch("");
  if (foreign_vocabulary && is_gpt2_vocabulary(size) && 10 * codec->size() < size) {
    mismatch(", or if they are, put the vocabulary beside the weights");
  }
  return codec;
}

void Model::give_notices(const text::Codec& codec, const Log& log) const {
  for (const std::string& notice : notices) log(LogLevel::info, "{}", notice);
  if (codec.size() + usual_padding < config.shape.vocabulary) {
    log(LogLevel::warning,
        "the vocabulary in {} has {} tokens, and the model {}; check that they belong together",
        vocabulary_folder->name(), codec.size(), config.shape.vocabulary);
  }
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
