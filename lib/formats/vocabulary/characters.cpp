#include "formats/vocabulary/characters.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "formats/encodings/pickle.hpp"
#include "formats/files/files.hpp"
#include "text/utf8.hpp"

namespace gpt2::formats {
namespace {

constexpr std::uint64_t names_and_messages_bytes = 64 << 10;

class Characters final : public text::Codec {
 public:
  struct Text {
    std::array<char, 4> bytes{};
    std::size_t size = 0;
  };
  using Code = std::pair<char32_t, Token>;

  /// `table` is the dictionary from token to character.
  Characters(const pickle::Object& table, const Source& file) : texts_(table.items.size() / 2) {
    codes_.reserve(texts_.size());
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      const pickle::Object& id = table.at(2 * i);
      if (!id.is_count() || id.integer >= size() || !bytes(Token(id.integer)).empty()) {
        fail_damaged(file, "its tokens are not numbered from 0 on");
      }
      add(Token(id.integer), table.at(2 * i + 1).text, file);
    }
    std::ranges::sort(codes_);
  }

  /// `table` has the characters one after another.
  Characters(std::string_view table, const Source& file) {
    texts_.reserve(std::min(table.size(), text::max_entries));
    codes_.reserve(texts_.capacity());
    while (!table.empty() && texts_.size() < text::max_entries) {
      const std::size_t size = text::first_character(table).size;
      texts_.emplace_back();
      add(Token(texts_.size() - 1), table.substr(0, size), file);
      table.remove_prefix(size);
    }
    if (texts_.empty() || !table.empty()) fail_damaged(file, "it has no characters, or too many");
    std::ranges::sort(codes_);
  }

  void encode(std::string_view text, EncodeOptions /*options*/,
              std::vector<Token>& tokens) const override {
    while (!text.empty()) {
      const text::Character next = text::first_character(text);
      if (next.state != text::Character::State::whole) {
        fail(ErrorCode::invalid_input,
             "the text is not UTF-8, and this model has tokens only for whole characters");
      }
      const std::optional<Token> token = token_of(next.code);
      if (!token) {
        fail(ErrorCode::invalid_input,
             "this model has no token for \"{}\" (U+{:04X}); use only the characters of its "
             "training text",
             text.substr(0, next.size), std::uint32_t{next.code});
      }
      tokens.push_back(*token);
      text.remove_prefix(next.size);
    }
  }

  std::string_view bytes(Token token) const noexcept override {
    if (token < 0 || token >= size()) return {};
    const Text& text = texts_[static_cast<std::size_t>(token)];
    return {text.bytes.data(), text.size};
  }

  int size() const noexcept override { return static_cast<int>(texts_.size()); }

 private:
  std::optional<Token> token_of(char32_t code) const noexcept {
    const auto found = std::ranges::lower_bound(codes_, code, {}, &Code::first);
    if (found == codes_.end() || found->first != code) return std::nullopt;
    return found->second;
  }

  void add(Token token, std::string_view text, const Source& file) {
    const text::Character only = text::first_character(text.empty() ? "\xFF" : text);
    if (only.state != text::Character::State::whole || only.size != text.size()) {
      fail(ErrorCode::bad_model,
           "{} is not a vocabulary of characters: token {} is no single one; give the tokenizer as "
           "a tokenizer.json",
           file.name(), token);
    }
    Text& stored = texts_[static_cast<std::size_t>(token)];
    stored.size = text.copy(stored.bytes.data(), stored.bytes.size());
    codes_.emplace_back(only.code, token);
  }

  std::vector<Text> texts_;
  std::vector<Code> codes_;  // Sorted.
};

pickle::Pickle read_pickle(const Source& file) {
  refuse_impostor(file);
  Cursor cursor(file);
  return pickle::Pickle(cursor);
}

const pickle::Object& table_of(const pickle::Pickle& meta, const Source& file) {
  const pickle::Object& table = meta.root().find("itos");
  const std::size_t count = table.items.size() / 2;
  if (table.kind != pickle::Kind::dictionary || count == 0 || count > text::max_entries) {
    fail(ErrorCode::bad_model,
         "{} is not nanoGPT's vocabulary: it has no table itos of up to {} characters; use the one "
         "that prepare.py wrote",
         file.name(), text::max_entries);
  }
  return table;
}

}  // namespace

std::unique_ptr<text::Codec> load_characters(const Source& file) {
  const pickle::Pickle meta = read_pickle(file);
  return std::make_unique<Characters>(table_of(meta, file), file);
}

std::uint64_t characters_memory_bound(const Source& file) {
  const pickle::Pickle meta = read_pickle(file);
  const std::uint64_t count = table_of(meta, file).items.size() / 2;
  return meta.memory_bytes() + count * (sizeof(Characters::Text) + sizeof(Characters::Code)) +
         names_and_messages_bytes;
}

std::string character_table(const text::Codec& codec) {
  std::string table;
  for (Token token = 0; token < codec.size(); ++token) table += codec.bytes(token);
  return table;
}

std::unique_ptr<text::Codec> load_character_table(const Source& file) {
  return std::make_unique<Characters>(Cursor(file).text(file.size()), file);
}

std::uint64_t character_table_memory_bound(const Source& file) {
  const std::uint64_t count = std::min<std::uint64_t>(file.size(), text::max_entries);
  return file.size() + count * (sizeof(Characters::Text) + sizeof(Characters::Code)) +
         names_and_messages_bytes;
}

}  // namespace gpt2::formats
