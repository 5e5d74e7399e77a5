#include "text/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "base/failure.hpp"
#include "text/codec.hpp"
#include "text/normalizer.hpp"
#include "text/utf8.hpp"

namespace gpt2::text {
namespace {

std::string in_quotes(std::string_view text) { return fmt::format("\"{}\"", text.substr(0, 80)); }

std::size_t spelling_slots(std::size_t spellings) { return spellings + spellings / 2 + 1; }

/// A printable Latin-1 character spells its own byte. The other 68 bytes take U+0100 and up.
constexpr auto byte_of_character = [] {
  std::array<std::int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  std::size_t spare = 256;
  for (std::size_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : spare++] = static_cast<std::int16_t>(byte);
  }
  return bytes;
}();

}  // namespace

/// Decodes spellings. As in transformers, one that the model could not have made is plain text.
class Vocabulary::Spelling {
 public:
  explicit Spelling(const Vocabulary& owner) : owner_(owner) {}

  Key decode(std::string_view spelling) noexcept {
    if (owner_.model_ == Recipe::Model::byte_bpe) return decode_bytes(spelling);
    if (spelling.empty() || spelling.size() >= bytes_.size() ||
        spelling.find(' ') != std::string_view::npos) {
      return {spelling, Form::plain};
    }
    return owner_.model_ == Recipe::Model::wordpiece ? decode_piece(spelling)
                                                     : decode_marks(spelling);
  }

 private:
  Key decode_bytes(std::string_view spelling) noexcept {
    std::size_t size = 0;
    for (std::string_view rest = spelling; !rest.empty();) {
      const Character next = first_character(rest);
      const int byte = next.code < byte_of_character.size() ? byte_of_character[next.code] : -1;
      if (byte < 0 || size == bytes_.size()) return {spelling, Form::plain};
      bytes_[size++] = static_cast<char>(byte);
      rest.remove_prefix(next.size);
    }
    return {{bytes_.data(), size}, Form::spelled};
  }

  Key decode_piece(std::string_view spelling) noexcept {
    const std::string& mark = owner_.continuation_;
    if (spelling.size() > mark.size() && spelling.starts_with(mark)) {
      return {spelling.substr(mark.size()), Form::spelled};
    }
    bytes_[0] = ' ';
    return {{bytes_.data(), 1 + spelling.copy(&bytes_[1], spelling.size())}, Form::spelled};
  }

  Key decode_marks(std::string_view spelling) noexcept {
    if (owner_.byte_fallback_ && spelling.size() == 6 && spelling.starts_with("<0x") &&
        spelling.ends_with('>')) {
      constexpr std::string_view digits = "0123456789ABCDEF";
      const std::size_t high = digits.find(spelling[3]);
      const std::size_t low = digits.find(spelling[4]);
      bytes_[0] = static_cast<char>(high * 16 + low);
      if (std::max(high, low) < digits.size()) return {{bytes_.data(), 1}, Form::byte};
    }
    std::size_t size = 0;
    while (!spelling.empty()) {
      const bool is_mark = spelling.starts_with(space_mark);
      bytes_[size++] = is_mark ? ' ' : spelling.front();
      spelling.remove_prefix(is_mark ? space_mark.size() : 1);
    }
    return {{bytes_.data(), size}, Form::spelled};
  }

  const Vocabulary& owner_;
  std::array<char, max_token_bytes> bytes_;
};

std::uint64_t Vocabulary::memory_bytes(const Capacity& capacity) {
  return capacity.text_bytes + capacity.ids * sizeof(StoredToken) +
         spelling_slots(capacity.spellings) * sizeof(Token);
}

Vocabulary::Vocabulary(const Recipe& recipe, const Capacity& capacity)
    : model_(recipe.model),
      byte_fallback_(recipe.byte_fallback),
      continuation_(recipe.continuation),
      capacity_(capacity),
      slots_(spelling_slots(capacity.spellings), no_token) {
  text_.reserve(capacity.text_bytes);
  entries_.reserve(capacity.ids);
}

void Vocabulary::add_spelling(std::string_view spelling, std::int64_t id, std::string_view file) {
  Spelling buffer(*this);
  const Key key = buffer.decode(spelling);
  store(key, id, spelling, file);
  index(key, id, spelling, file);
}

void Vocabulary::add_text(std::string_view text, std::int64_t id, std::string_view file) {
  // WordPiece's added tokens are words of their own.
  const std::string_view space = model_ == Recipe::Model::wordpiece ? " " : "";
  store({std::string(space).append(text), Form::plain}, id, text, file);
}

void Vocabulary::add_key(Key key, std::int64_t id, std::string_view file) {
  store(key, id, key.bytes, file);
  if (key.form != Form::plain && capacity_.spellings > 0) index(key, id, key.bytes, file);
}

void Vocabulary::index(Key key, std::int64_t id, std::string_view shown, std::string_view file) {
  if (key.bytes.empty()) return;
  if (++spellings_ > capacity_.spellings) {
    fail(ErrorCode::bad_model, "{} holds more tokens than the limit of {} for a file of its size",
         file, capacity_.spellings);
  }
  Token& slot = slots_[slot_of(key)];
  if (slot != no_token && model_ != Recipe::Model::wordpiece) {
    fail(ErrorCode::bad_model, "{} lists the token {} twice; download or copy it again", file,
         in_quotes(shown));
  }
  slot = static_cast<Token>(id);
}

void Vocabulary::store(Key key, std::int64_t id, std::string_view shown, std::string_view file) {
  if (id < 0 || id >= static_cast<std::int64_t>(capacity_.ids)) {
    fail(ErrorCode::bad_model,
         "{} gives the token {} the id {}, outside the limit of 0 to {} for files of this size",
         file, in_quotes(shown), id, capacity_.ids - 1);
  }
  if (!bytes(static_cast<Token>(id)).empty()) {
    fail(ErrorCode::bad_model,
         "{} gives the token {} the id {}, which another token has; take all the tokenizer's files "
         "from one model",
         file, in_quotes(shown), id);
  }
  if (key.bytes.size() > max_token_bytes) {
    fail(ErrorCode::bad_model, "{} holds a token (id {}) longer than the limit of {} bytes", file,
         id, max_token_bytes);
  }
  if (text_.size() + key.bytes.size() > capacity_.text_bytes) {
    fail(ErrorCode::bad_model,
         "{} holds more text than the limit of {} bytes for a file of its size", file,
         capacity_.text_bytes);
  }

  const auto index = static_cast<std::size_t>(id);
  if (index >= entries_.size()) entries_.resize(index + 1);
  entries_[index] = {.offset = static_cast<std::uint32_t>(text_.size()),
                     .size = static_cast<std::uint16_t>(key.bytes.size()),
                     .form = key.form};
  text_.insert(text_.end(), key.bytes.begin(), key.bytes.end());
}

std::size_t Vocabulary::slot_of(Key key) const noexcept {
  std::size_t slot = std::hash<std::string_view>{}(key.bytes) % slots_.size();
  while (slots_[slot] != no_token) {
    const Token token = slots_[slot];
    if (bytes(token) == key.bytes && entries_[std::size_t(token)].form == key.form) break;
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

std::optional<Token> Vocabulary::find(Key key) const noexcept {
  const Token token = slots_[slot_of(key)];
  if (token == no_token) return std::nullopt;
  return token;
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const noexcept {
  Spelling buffer(*this);
  return find(buffer.decode(spelling));
}

std::string_view Vocabulary::bytes(Token token) const noexcept {
  if (token < 0 || token >= size()) return {};
  const StoredToken& entry = entries_[static_cast<std::size_t>(token)];
  return {text_.data() + entry.offset, entry.size};
}

}  // namespace gpt2::text
