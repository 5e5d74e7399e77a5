#include "formats/vocabulary/tokenizer_json.hpp"

#include <string>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/added_token_files.hpp"
#include "formats/vocabulary/vocabulary_files.hpp"

namespace gpt2::formats {
namespace {

using namespace std::string_view_literals;

bool is(const json::Value& value, std::string_view text) { return value == json::Value(text); }

bool is_off(const json::Value& value) {
  return value == json::Value(nullptr) || value == json::Value(false) ||
         value == json::Value(std::int64_t{0}) || value == json::Value(0.0) || is(value, "");
}

bool is_in_model(json::Path path, std::string_view part) {
  return path.size() > 2 && path[1].key == part && path[0].key == "model"sv;
}

class Reader {
 public:
  Reader(const Source& file, text::Bpe& bpe)
      : file_(file), bpe_(bpe), added_(file, bpe.added), merges_(file, file, bpe) {}

  void read() {
    bool has_vocabulary = false;
    bool merges_come_first = false;
    json::walk(file_, [&](json::Path path, const json::Value& value) {
      if (is_in_model(path, "vocab")) {
        has_vocabulary = true;
        read_token(path, value);
      } else if (is_in_model(path, "merges")) {
        merges_come_first = merges_come_first || !has_vocabulary;
        if (!merges_come_first) read_merge(path, value);
      } else if (path.size() > 1) {
        read_setting(path, value);
      }
    });
    added_.finish();

    if (!has_vocabulary) {
      fail(ErrorCode::bad_model, "{} holds no vocabulary; download or copy it again", file_.name());
    }
    if (byte_level_steps_ != 1) refuse("pre-tokenizer", "that is not one ByteLevel step");
    // Tools that sort keys leave them so.
    if (merges_come_first) {
      json::walk(file_, [&](json::Path path, const json::Value& value) {
        if (is_in_model(path, "merges")) read_merge(path, value);
      });
    }
    if (awaits_right_) merges_.refuse_shape();
  }

 private:
  void read_token(json::Path path, const json::Value& value) {
    // Older files do not state their type, and only Unigram keeps a list of pairs.
    if (path.size() != 3) refuse("model type", "\"Unigram\"");
    add_token(path[2].key, value, file_, bpe_);
  }

  /// A merge is "left right", or ["left", "right"].
  void read_merge(json::Path path, const json::Value& value) {
    const auto* text = std::get_if<std::string_view>(&value);
    const std::size_t side = path.size() == 4 ? path[3].index : 0;
    if (text == nullptr || path.size() > 4 || side != (awaits_right_ ? 1 : 0)) {
      merges_.refuse_shape();
    }
    if (path.size() == 3) return merges_.add(*text);
    if (awaits_right_) {
      merges_.add(left_, *text);
    } else {
      left_ = *text;
    }
    awaits_right_ = !awaits_right_;
  }

  // The decoder and the post-processor have an `add_prefix_space` too, which changes no id.
  void read_setting(json::Path path, const json::Value& value) {
    const std::string_view section = path[0].key;
    const std::string_view name = path.back().key;
    // A sequence is judged by its steps.
    const bool is_step = name == "type" && !is(value, "Sequence");
    if (section == "added_tokens" && path.size() == 3) {
      added_.read(path, value, {.origin = text::AddedTokens::Origin::tokenizer_json});
    } else if (section == "normalizer" && is_step) {
      refuse("normalizer", json::describe(value));
    } else if (section == "pre_tokenizer") {
      if (is_step && !is(value, "ByteLevel")) refuse("pre-tokenizer", json::describe(value));
      if (is_step) ++byte_level_steps_;
      if (name == "use_regex" && is_off(value)) refuse("pre-tokenizer", "without \"use_regex\"");
      if (name == "add_prefix_space") bpe_.add_prefix_space = flag_of(path, value, file_);
    } else if (section == "model") {
      if (name == "type" && !is(value, "BPE")) refuse("model type", json::describe(value));
      if (name == "unk_token") bpe_.unknown = token_text_of(path, value, file_);
      for (const std::string_view option :
           {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback",
            "ignore_merges"}) {
        if (name == option && !is_off(value)) refuse("BPE option", json::describe(option));
      }
    }
  }

  [[noreturn]] void refuse(std::string_view part, std::string_view which) const {
    fail(ErrorCode::bad_model,
         "{} asks for a {} {}, which is not supported; use a model with GPT-2's byte-level BPE",
         file_.name(), part, which);
  }

  const Source& file_;
  text::Bpe& bpe_;
  TokenObjectReader added_;
  MergeReader merges_;
  int byte_level_steps_ = 0;
  std::string left_;
  bool awaits_right_ = false;
};

}  // namespace

void read_tokenizer_json(const Source& file, text::Bpe& bpe) { Reader(file, bpe).read(); }

}  // namespace gpt2::formats
