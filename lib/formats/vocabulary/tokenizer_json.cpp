#include "formats/vocabulary/tokenizer_json.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/tokenizer_config.hpp"
#include "formats/vocabulary/vocabulary_files.hpp"

namespace gpt2::formats {
namespace {

using namespace std::string_view_literals;

/// Where `pattern` first starts at or after `from`, or else the file's size.
std::uint64_t search_file(const Source& file, std::string_view pattern, std::uint64_t from) {
  constexpr std::size_t step_bytes = 32 << 10;
  std::string chunk;
  for (; from < file.size(); from += step_bytes) {
    chunk.resize(std::min<std::uint64_t>(step_bytes + pattern.size(), file.size() - from));
    file.read(from, std::as_writable_bytes(std::span(chunk)));
    if (const std::size_t at = chunk.find(pattern); at != std::string::npos) return from + at;
  }
  return file.size();
}

class WithoutCharsmap final : public Source {
 public:
  explicit WithoutCharsmap(std::unique_ptr<Source> file) : file_(std::move(file)) {
    constexpr std::string_view key = R"("precompiled_charsmap":)";
    start_ = search_file(*file_, "\"", search_file(*file_, key, 0) + key.size()) + 1;
    const std::uint64_t end = search_file(*file_, "\"", start_);
    if (end > start_ + text::max_token_bytes) hidden_bytes_ = end - start_;
  }

  const std::string& name() const override { return file_->name(); }
  std::uint64_t size() const override { return file_->size() - hidden_bytes_; }
  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    const auto before = static_cast<std::size_t>(
        std::min<std::uint64_t>(into.size(), start_ - std::min(start_, offset)));
    file_->read(offset, into.first(before));
    file_->read(offset + before + hidden_bytes_, into.subspan(before));
  }

 private:
  std::unique_ptr<Source> file_;
  std::uint64_t start_;
  std::uint64_t hidden_bytes_ = 0;
};

bool is_in_model(json::Path path, std::string_view part) {
  return path.size() > 2 && path[1].key == part && path[0].key == "model"sv;
}

bool is_in_added_token(json::Path path) {
  return path.size() == 3 && path[0].key == "added_tokens"sv;
}

/// A merge is "left right", or ["left", "right"].
class JsonMergeReader {
 public:
  JsonMergeReader(const Source& file, text::Lexicon& lexicon) : merges_(file, file, lexicon) {}

  void read(json::Path path, const json::Value& value) {
    const auto* part = std::get_if<std::string_view>(&value);
    const std::size_t side = path.size() == 4 ? path[3].index : 0;
    if (part == nullptr || path.size() > 4 || side != (awaits_right_ ? 1 : 0))
      merges_.refuse_shape();
    if (path.size() == 3) return merges_.add(*part);
    if (awaits_right_) {
      merges_.add(left_, *part);
    } else {
      left_ = *part;
    }
    awaits_right_ = !awaits_right_;
  }

  void finish() const {
    if (awaits_right_) merges_.refuse_shape();
  }

 private:
  MergeReader merges_;
  std::string left_;
  bool awaits_right_ = false;
};

}  // namespace

TokenizerJson::TokenizerJson(std::unique_ptr<Source> file, bool has_pieces)
    : file_(without_charsmap(std::move(file))) {
  JsonSettings settings(file_->name());
  bool is_unigram = false;
  json::walk(*file_, [&](json::Path path, const json::Value& value) {
    if (is_in_model(path, "vocab")) {
      ++needs.vocabulary.spellings;
      needs.vocabulary.text_bytes += path[2].key.size() + 1;
      is_unigram = path.size() > 3;  // Only Unigram keeps a list of pairs.
    } else if (is_in_model(path, "merges")) {
      if (path.size() == 3 || path[3].index == 0) ++needs.merges;
      // Tools that sort keys leave them so.
      merges_come_first_ = merges_come_first_ || needs.vocabulary.spellings == 0;
    } else if (is_in_added_token(path)) {
      const auto* content = std::get_if<std::string_view>(&value);
      if (path[2].key != "content" || content == nullptr) return;
      ++needs.added.mentions;
      needs.added.text_bytes += content->size();
    } else if (!path.empty() && (path.back().key != "dropout" || value != json::Value(0.0))) {
      settings.add(path, value);
    }
  });
  if (is_unigram) settings.add(std::array{json::Step{"model"}, json::Step{"type"}}, "Unigram"sv);
  if (needs.vocabulary.spellings == 0 && !has_pieces) {
    fail(ErrorCode::bad_model, "{} holds no vocabulary; download or copy it again", file_->name());
  }
  pipeline = read_pipeline(settings, has_pieces);
  if (pipeline.recipe.model == text::Recipe::Model::sentencepiece)
    needs = {.vocabulary = {}, .added = needs.added};
}

void TokenizerJson::fill(text::Lexicon& lexicon) const {
  const bool has_tables = lexicon.recipe.model != text::Recipe::Model::sentencepiece;
  TokenObjectReader added(*file_, lexicon.added);
  JsonMergeReader merges(*file_, lexicon);
  json::walk(*file_, [&](json::Path path, const json::Value& value) {
    if (is_in_added_token(path)) {
      added.read(path, value, {.origin = text::AddedTokens::Origin::tokenizer_json});
    } else if (has_tables && is_in_model(path, "vocab")) {
      add_token(path[2].key, value, *file_, lexicon);
    } else if (has_tables && !merges_come_first_ && is_in_model(path, "merges")) {
      merges.read(path, value);
    }
  });
  added.finish();
  if (has_tables && merges_come_first_) {
    json::walk(*file_, [&](json::Path path, const json::Value& value) {
      if (is_in_model(path, "merges")) merges.read(path, value);
    });
  }
  merges.finish();
}

std::unique_ptr<Source> without_charsmap(std::unique_ptr<Source> file) {
  return std::make_unique<WithoutCharsmap>(std::move(file));
}

}  // namespace gpt2::formats
