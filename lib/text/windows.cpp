// A text is cut only where a token ends, and would still end if the text further away changed. Each
// window starts with the margin before its cut, so that what a tokenizer does at the start of a
// text, such as adding a space, falls on tokens that are then dropped.
#include "text/windows.hpp"

#include <algorithm>
#include <optional>

#include "base/failure.hpp"

namespace gpt2::text {
namespace {

using Tokens = std::vector<Token>;

constexpr std::size_t window_bytes = 32 << 10;
/// Twice the longest token.
constexpr std::size_t margin_bytes = 2 << 10;
constexpr int places_to_try = 16;

struct Cut {
  std::size_t margin;  ///< Where the window that follows the cut starts.
  std::size_t at;
  std::size_t first_token = 0;
};

std::size_t shared_start(const Tokens& a, const Tokens& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::size_t shared_end(const Tokens& a, const Tokens& b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

class LongText {
 public:
  LongText(std::string_view text, const Encoder& encode) : text_(text), encode_(encode) {}

  std::vector<Cut> find_cuts() const {
    std::vector<Cut> cuts = {{0, 0}};
    for (std::size_t near = window_bytes; near + 2 * margin_bytes < text_.size();
         near += window_bytes) {
      check_stretch(cuts.back().at, near);
      if (const std::optional<Cut> cut = find_cut(near)) cuts.push_back(*cut);
    }
    cuts.push_back({text_.size(), text_.size()});
    return cuts;
  }

  void encode(std::vector<Cut> cuts, Tokens& tokens) const {
    for (std::size_t i = 0; i + 1 < cuts.size();) {
      check_stretch(cuts[i].at, cuts[i + 1].at);
      const Tokens margin = i == 0 ? Tokens() : tokens_of(cuts[i].margin, cuts[i].at);
      const Tokens window = tokens_of(cuts[i].margin, cuts[i + 1].at);
      if (i == 0 ||
          (shared_end(tokens, margin) > 0 && shared_start(window, margin) == margin.size())) {
        cuts[i++].first_token = tokens.size();
        tokens.insert(tokens.end(), window.begin() + std::ssize(margin), window.end());
      } else {
        // Text outside the margin changed the tokens, so the two windows are encoded again as one.
        cuts.erase(cuts.begin() + static_cast<std::ptrdiff_t>(i));
        tokens.resize(cuts[--i].first_token);
      }
    }
  }

 private:
  std::optional<Cut> find_cut(std::size_t near) const {
    const std::size_t start = character_at(near - margin_bytes);
    const std::size_t end = character_at(near + margin_bytes);
    const Tokens around = tokens_of(start, end);
    // In a run such as "aaaa", every token moves with the run's start or with its end.
    const std::size_t least =
        around.size() - shared_end(around, tokens_of(character_at(start + 1), end));
    const std::size_t most = shared_start(around, tokens_of(start, character_at(end + 1)));
    if (least == around.size() || most == 0) return std::nullopt;

    std::size_t at = character_at(near);
    for (int tries = 0; tries < places_to_try; ++tries, at = character_at(at + 1)) {
      const Tokens before = tokens_of(start, at);
      const std::size_t count = before.size();
      if (count > 0 && count >= least && count <= most && shared_start(around, before) == count) {
        return Cut{start, at};
      }
    }
    return std::nullopt;
  }

  /// Moves on to the start of a character.
  std::size_t character_at(std::size_t at) const {
    for (int skipped = 0; skipped < 3 && (text_[at] & 0xC0) == 0x80; ++skipped) ++at;
    return at;
  }

  Tokens tokens_of(std::size_t start, std::size_t end) const {
    Tokens tokens;
    encode_(text_.substr(start, end - start), tokens);
    return tokens;
  }

  static void check_stretch(std::size_t start, std::size_t end) {
    // The cuts on both sides of a stretch may lie a window away from it.
    if (end - start <= max_uncut_bytes + 2 * (window_bytes + 2 * margin_bytes)) return;
    fail(ErrorCode::invalid_input,
         "the text has a run of blanks or of one repeated pattern that is longer than this "
         "tokenizer's limit of {} bytes; shorten that run",
         max_uncut_bytes);
  }

  std::string_view text_;
  const Encoder& encode_;
};

}  // namespace

void encode_in_windows(std::string_view text, const Encoder& encode, std::vector<Token>& tokens) {
  if (text.size() <= window_bytes) return encode(text, tokens);
  const LongText whole(text, encode);
  whole.encode(whole.find_cuts(), tokens);
}

}  // namespace gpt2::text
