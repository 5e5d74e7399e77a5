#include "text/added_tokens.hpp"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "base/failure.hpp"
#include "text/codec.hpp"
#include "text/normalizer.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

std::string_view file_of(AddedTokens::Origin origin) {
  if (origin == AddedTokens::Origin::added_tokens_json) return "added_tokens.json";
  if (origin == AddedTokens::Origin::tokenizer_json) return "tokenizer.json";
  return "tokenizer_config.json";
}

bool stands_alone(std::string_view before, std::string_view after) {
  return (before.empty() || !is_word_character(last_character(before).code)) &&
         (after.empty() || !is_word_character(first_character(after).code));
}

}  // namespace

std::uint64_t AddedTokens::memory_bytes(const Capacity& capacity) {
  return capacity.text_bytes + capacity.mentions * sizeof(StoredMention);
}

AddedTokens::AddedTokens(const Capacity& capacity) : capacity_(capacity) {
  text_.reserve(capacity.text_bytes);
  entries_.reserve(capacity.mentions);
}

void AddedTokens::mention(std::string_view text, const Mention& mention, std::string_view file) {
  if (text.empty()) return;
  if (entries_.size() == capacity_.mentions) {
    fail(ErrorCode::bad_model,
         "{} holds more added tokens than the limit of {} for files of this size", file,
         capacity_.mentions);
  }
  store(text, entries_.emplace_back(StoredMention{mention}), file);
}

void AddedTokens::store(std::string_view text, StoredMention& entry, std::string_view file) {
  if (text.size() > max_token_bytes) {
    fail(ErrorCode::bad_model, "{} holds an added token longer than the limit of {} bytes", file,
         max_token_bytes);
  }
  if (text_.size() + text.size() > capacity_.text_bytes) {
    fail(ErrorCode::bad_model,
         "{} holds added tokens with more text than the limit of {} bytes for files of this size",
         file, capacity_.text_bytes);
  }
  entry.offset = static_cast<std::uint32_t>(text_.size());
  entry.size = static_cast<std::uint32_t>(text.size());
  text_.insert(text_.end(), text.begin(), text.end());
}

void AddedTokens::settle(Vocabulary& vocabulary, std::string_view folder,
                         const Finder& find_known) {
  std::sort(entries_.begin(), entries_.end(),
            [this](const StoredMention& a, const StoredMention& b) {
              return std::tuple(text_of(a), a.origin, a.offset) <
                     std::tuple(text_of(b), b.origin, b.offset);
            });

  auto kept = entries_.begin();
  for (auto next = entries_.begin(); next != entries_.end();) {
    const std::string_view text = text_of(*next);
    const bool has_role = next->origin == Origin::role;
    std::int64_t turn = -1;
    for (; next != entries_.end() && text_of(*next) == text; ++next) {
      if (turn < 0 || (next->id >= 0 && next->id < turn)) turn = next->id;
    }
    StoredMention entry = next[-1];
    entry.special = entry.special || has_role;
    entry.normalized = entry.normalized.value_or(!entry.special);

    if (const std::optional<Token> known = find_known ? find_known(text) : vocabulary.find(text)) {
      entry.id = *known;
      entry.origin = Origin::tokenizer_json;
    } else if (entry.origin != Origin::role) {
      vocabulary.add_text(text, entry.id, fmt::format("{}/{}", folder, file_of(entry.origin)));
    } else {
      entry.id = turn;
    }
    if (entry.id >= 0) *kept++ = entry;
  }
  entries_.erase(kept, entries_.end());

  // As in transformers, tokens that have a role and no id take the next free ones.
  std::ranges::sort(entries_, {},
                    [](const StoredMention& entry) { return std::pair(entry.id, entry.offset); });
  for (StoredMention& entry : entries_) {
    if (entry.origin != Origin::role) continue;
    entry.id = vocabulary.size();
    vocabulary.add_text(text_of(entry), entry.id, folder);
  }
  settle_as_mentioned();
}

void AddedTokens::settle_as_mentioned() {
  std::ranges::sort(entries_, {}, [this](const StoredMention& entry) {
    return std::pair(text_of(entry), entry.id);
  });
  first_bytes_ = {};
  for (const StoredMention& entry : entries_) {
    first_bytes_[entry.normalized == true].set(static_cast<unsigned char>(text_of(entry).front()));
  }
}

void AddedTokens::normalize(std::span<const Normalization> steps) {
  if (steps.empty()) return;
  for (StoredMention& entry : entries_) {
    if (entry.normalized != true) continue;
    const Result<std::string> normal =
        guarded([&] { return text::normalize(steps, text_of(entry)); });
    if (!normal) {
      const bool too_long = normal.error().code == ErrorCode::invalid_input;
      fail(too_long ? ErrorCode::bad_model : normal.error().code, "{}", normal.error().message);
    }
    if (!normal->empty() && *normal != text_of(entry)) store(*normal, entry, "the tokenizer");
  }
  settle_as_mentioned();
}

void AddedTokens::list(const std::function<void(std::string_view, const Mention&)>& visit) const {
  for (const StoredMention& entry : entries_) visit(text_of(entry), entry);
}

std::optional<Token> AddedTokens::find(std::string_view text) const noexcept {
  const auto found =
      std::partition_point(entries_.begin(), entries_.end(),
                           [&](const StoredMention& entry) { return text_of(entry) < text; });
  if (found == entries_.end() || text_of(*found) != text) return std::nullopt;
  return static_cast<Token>(found->id);
}

bool AddedTokens::is_special(Token token) const noexcept {
  const auto found = std::ranges::find(entries_, token, &StoredMention::id);
  return found != entries_.end() && found->special;
}

void AddedTokens::encode(std::string_view text, bool normalized, bool special,
                         std::vector<Token>& tokens, const PlainEncoder& encode_rest) const {
  const std::bitset<256>& first_bytes = first_bytes_[normalized];
  std::size_t done = 0;
  for (std::size_t position = first_bytes.any() ? 0 : text.size(); position < text.size();) {
    const StoredMention* match = first_bytes[static_cast<unsigned char>(text[position])]
                                     ? longest_match(text.substr(position), normalized)
                                     : nullptr;
    const std::size_t start = position;
    // Like transformers, look for no other token inside a match that is then turned down.
    position += match != nullptr ? match->size : 1;
    if (match == nullptr || (match->special && !special)) continue;
    if (match->single_word && !stands_alone(text.substr(0, start), text.substr(position))) continue;

    std::string_view before = text.substr(done, std::max(start, done) - done);
    if (match->lstrip) before = without_last_spaces(before);
    if (!before.empty()) encode_rest(before);
    tokens.push_back(static_cast<Token>(match->id));
    done = match->rstrip
               ? text.size() - without_first_spaces(text.substr(std::max(position, done))).size()
               : position;
  }
  if (done < text.size()) encode_rest(text.substr(done));
}

const AddedTokens::StoredMention* AddedTokens::longest_match(std::string_view text,
                                                             bool normalized) const noexcept {
  const StoredMention* longest = nullptr;
  // The entries from `first` to `last` begin with the `depth` bytes read so far, and are longer.
  auto first = entries_.begin();
  auto last = entries_.end();
  for (std::size_t depth = 0; depth < text.size() && first != last; ++depth) {
    const auto byte = static_cast<unsigned char>(text[depth]);
    const auto byte_of = [&](const StoredMention& entry) {
      return static_cast<unsigned char>(text_of(entry)[depth]);
    };
    first = std::partition_point(first, last,
                                 [&](const StoredMention& e) { return byte_of(e) < byte; });
    last = std::partition_point(first, last,
                                [&](const StoredMention& e) { return byte_of(e) == byte; });
    for (; first != last && first->size == depth + 1; ++first) {
      if (first->normalized == normalized) longest = &*first;
    }
  }
  return longest;
}

std::string_view AddedTokens::text_of(const StoredMention& entry) const noexcept {
  return {text_.data() + entry.offset, entry.size};
}

}  // namespace gpt2::text
