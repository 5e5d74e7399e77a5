#include "text/vocabulary.hpp"

#include <array>
#include <functional>

#include "base/failure.hpp"
#include "text/codec.hpp"
#include "text/utf8.hpp"

namespace gpt2::text {
namespace {

constexpr Token free_slot = -1;

std::string in_quotes(std::string_view text) { return fmt::format("\"{}\"", text.substr(0, 80)); }

std::size_t slot_count(std::size_t spellings) { return spellings + spellings / 2 + 1; }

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

/// As in transformers, a spelling with any character outside the alphabet stands for itself.
class Vocabulary::Spelling {
 public:
  Key decode(std::string_view spelling) noexcept {
    std::size_t size = 0;
    for (std::string_view rest = spelling; !rest.empty();) {
      const Character next = first_character(rest);
      const int byte = next.code < byte_of_character.size() ? byte_of_character[next.code] : -1;
      if (byte < 0 || size == bytes_.size()) return {spelling, false};
      bytes_[size++] = static_cast<char>(byte);
      rest.remove_prefix(next.size);
    }
    return {{bytes_.data(), size}, true};
  }

 private:
  std::array<char, max_token_bytes> bytes_;
};

std::uint64_t Vocabulary::memory_bytes(const Capacity& capacity) {
  return capacity.text_bytes + capacity.ids * sizeof(Entry) +
         slot_count(capacity.spellings) * sizeof(Token);
}

Vocabulary::Vocabulary(const Capacity& capacity)
    : capacity_(capacity), slots_(slot_count(capacity.spellings), free_slot) {
  text_.reserve(capacity.text_bytes);
  entries_.reserve(capacity.ids);
}

void Vocabulary::add_spelling(std::string_view spelling, std::int64_t id, std::string_view file) {
  if (++spellings_ > capacity_.spellings) {
    fail(ErrorCode::bad_model, "{} holds more tokens than the limit of {} for a file of its size",
         file, capacity_.spellings);
  }
  Spelling buffer;
  const Key key = buffer.decode(spelling);
  Token& slot = slots_[slot_of(key)];
  if (slot != free_slot) {
    fail(ErrorCode::bad_model, "{} lists the token {} twice; download or copy it again", file,
         in_quotes(spelling));
  }
  store(key, id, spelling, file);
  if (!spelling.empty()) slot = static_cast<Token>(id);
}

void Vocabulary::add_text(std::string_view text, std::int64_t id, std::string_view file) {
  store({text, false}, id, text, file);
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
                     .spelled = key.spelled};
  text_.insert(text_.end(), key.bytes.begin(), key.bytes.end());
}

std::size_t Vocabulary::slot_of(Key key) const noexcept {
  std::size_t slot = std::hash<std::string_view>{}(key.bytes) % slots_.size();
  while (slots_[slot] != free_slot) {
    const Token token = slots_[slot];
    if (bytes(token) == key.bytes && entries_[std::size_t(token)].spelled == key.spelled) break;
    if (++slot == slots_.size()) slot = 0;
  }
  return slot;
}

std::optional<Token> Vocabulary::find(Key key) const noexcept {
  const Token token = slots_[slot_of(key)];
  if (token == free_slot) return std::nullopt;
  return token;
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const noexcept {
  Spelling buffer;
  return find(buffer.decode(spelling));
}

std::optional<Token> Vocabulary::find_bytes(std::string_view bytes) const noexcept {
  return find(Key{bytes, true});
}

std::string_view Vocabulary::bytes(Token token) const noexcept {
  if (token < 0 || token >= size()) return {};
  const Entry& entry = entries_[static_cast<std::size_t>(token)];
  return {text_.data() + entry.offset, entry.size};
}

}  // namespace gpt2::text
