#include "text/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "base/failure.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

using Step = Normalization::Kind;

const utf8proc_property_t& properties(char32_t code) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
}

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const auto category = static_cast<utf8proc_category_t>(properties(code).category);
  return category >= first && category <= last;
}

void append_code(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(size));
}

/// The tokenizers library has the decompositions of Unicode 9, and models were trained with those.
bool is_newer_than_forms(char32_t code) {
  return is_within(code, {{0x32FF, 0x32FF},
                          {0xA7F1, 0xA7F4},
                          {0xAB69, 0xAB69},
                          {0x10781, 0x107BA},
                          {0x1CCD6, 0x1CCF9},
                          {0x1E030, 0x1E06D},
                          {0x1F16C, 0x1F16C},
                          {0x1FBF0, 0x1FBF9}});
}

/// utf8proc has this in one call, but that refuses invalid bytes, and takes quadratic time on a run
/// of combining marks.
std::string normal_form(std::string_view text, bool compose, bool compatible) {
  const auto decomposing =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::string normal;
  std::vector<utf8proc_int32_t> codes;
  const auto flush = [&] {
    const auto order = [](utf8proc_int32_t code) { return properties(code).combining_class; };
    for (auto run = codes.begin(); run != codes.end();) {
      const auto end = std::find_if_not(run + 1, codes.end(), order);
      if (end - run > 1) {
        std::stable_sort(run, end, [&](auto a, auto b) { return order(a) < order(b); });
      }
      run = end;
    }
    constexpr auto composing = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    if (compose) codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), composing));
    for (const utf8proc_int32_t code : codes) append_code(normal, code);
    codes.clear();
  };

  while (!text.empty()) {
    const Character next = first_character(text);
    // Neither ASCII nor an invalid byte combines with what comes before it.
    if (next.code < 0x80) flush();
    if (is_newer_than_forms(next.code)) {
      codes.push_back(static_cast<utf8proc_int32_t>(next.code));
    } else if (next.state == Character::State::whole) {
      std::array<utf8proc_int32_t, 32> parts;  // The longest decomposition has 18.
      const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(next.code),
                                                 parts.data(), parts.size(), decomposing, nullptr);
      codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    } else {
      normal += text.substr(0, next.size);
    }
    text.remove_prefix(next.size);
  }
  flush();
  return normal;
}

bool is_han(char32_t code) {
  // The gap before 0x2B920 is a slip in the tokenizers library, which the models were trained with.
  return is_within(code, {{0x3400, 0x4DBF},
                          {0x4E00, 0x9FFF},
                          {0xF900, 0xFAFF},
                          {0x20000, 0x2A6DF},
                          {0x2A700, 0x2B81F},
                          {0x2B920, 0x2CEAF},
                          {0x2F800, 0x2FA1F}});
}

bool drops(Step step, char32_t code) {
  switch (step) {
    case Step::strip_marks:
      return in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
    case Step::strip_nonspacing_marks:
      return properties(code).category == UTF8PROC_CATEGORY_MN;
    case Step::clean_bert:
      return code == 0xFFFD || (in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) &&
                                code != '\t' && code != '\n' && code != '\r');
    case Step::clean_nmt:
      return is_within(code, {{1, 8}, {11, 11}, {14, 31}, {127, 127}, {143, 143}, {159, 159}});
    case Step::clean_gpt_sw3:
      return is_within(code, {{0, 8}, {11, 31}, {127, 160}, {173, 173}, {0x200B, 0x200B}});
    default:
      return false;
  }
}

bool makes_space(Step step, char32_t code) {
  switch (step) {
    case Step::clean_bert:
      return is_space(code);
    case Step::clean_nmt:
      return is_within(code, {{9, 13},
                              {0x1680, 0x1680},
                              {0x200B, 0x200F},
                              {0x2028, 0x2029},
                              {0x2581, 0x2581},
                              {0xFEFF, 0xFEFF},
                              {0xFFFD, 0xFFFD}});
    case Step::clean_gpt_sw3:
      return is_within(code, {{0x2002, 0x2003},
                              {0x2005, 0x2005},
                              {0x2008, 0x200A},
                              {0x202F, 0x202F},
                              {0x3000, 0x3000},
                              {0xFFFC, 0xFFFC}});
    default:
      return false;
  }
}

void append_rewritten(std::string& text, Step step, char32_t code) {
  constexpr char32_t dotted_capital_i =
      0x130;  // The one letter whose lower case is two characters.
  if (step == Step::lowercase && code == dotted_capital_i) {
    text += "i\xCC\x87";
  } else if (step == Step::lowercase) {
    append_code(text, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
  } else if (step == Step::isolate_han && is_han(code)) {
    append_code(text += ' ', code);
    text += ' ';
  } else if (!drops(step, code)) {
    append_code(text, makes_space(step, code) ? U' ' : code);
  }
}

std::string apply_step(const Normalization& step, std::string_view text) {
  switch (step.kind) {
    case Step::nfc:
      return normal_form(text, /*compose=*/true, /*compatible=*/false);
    case Step::nfd:
      return normal_form(text, /*compose=*/false, /*compatible=*/false);
    case Step::nfkc:
      return normal_form(text, /*compose=*/true, /*compatible=*/true);
    case Step::nfkd:
      return normal_form(text, /*compose=*/false, /*compatible=*/true);
    case Step::strip_left:
      return std::string(without_first_spaces(text));
    case Step::strip_right:
      return std::string(without_last_spaces(text));
    case Step::prepend:
      return text.empty() ? std::string() : std::string(step.to).append(text);
    case Step::replace:
      return replace_all(text, step.from, step.to);
    default:
      break;
  }
  std::string normal;
  normal.reserve(text.size());
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.state == Character::State::whole) {
      append_rewritten(normal, step.kind, next.code);
    } else {
      normal += text.substr(0, next.size);
    }
    text.remove_prefix(next.size);
  }
  return normal;
}

/// Neighbours of one role stay in one word, unless the role is `alone`.
enum class Role { dropped, alone, usual, other };

Role role_in(Split split, char32_t code) {
  if (split == Split::punctuation) {
    const bool mark = is_within(code, {{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}}) ||
                      in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
    return mark ? Role::alone : Role::usual;
  }
  if (split == Split::numbers || split == Split::digits) {
    if (!in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO)) return Role::usual;
    return split == Split::digits ? Role::alone : Role::other;
  }
  if (is_space(code)) return Role::dropped;
  return split == Split::words && !is_word_character(code) ? Role::other : Role::usual;
}

void split_from(std::size_t step, const Recipe& recipe, std::string_view text, bool starts_text,
                const WordVisitor& visit) {
  if (step == recipe.splits.size()) return visit(text, starts_text);
  const auto pass_on = [&](std::string_view whole, std::size_t start, std::size_t end) {
    split_from(step + 1, recipe, whole.substr(start, end - start), starts_text && start == 0,
               visit);
  };

  if (recipe.splits[step] == Split::metaspace) {
    std::string marked = replace_all(text, " ", space_mark);
    if (wants_prefix_space(recipe, starts_text) && !marked.starts_with(space_mark)) {
      marked.insert(0, space_mark);
    }
    for (std::size_t start = 0, end = 0; start < marked.size(); start = end) {
      end = recipe.splits_words ? marked.find(space_mark, start + 1) : marked.size();
      pass_on(marked, start, end);
    }
    return;
  }
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    const Character first = first_character(text.substr(start));
    const Role role = role_in(recipe.splits[step], first.code);
    for (end = start + first.size; role != Role::alone && end < text.size();) {
      const Character next = first_character(text.substr(end));
      if (role_in(recipe.splits[step], next.code) != role) break;
      end += next.size;
    }
    if (role != Role::dropped) pass_on(text, start, end);
  }
}

}  // namespace

std::string normalize(std::span<const Normalization> steps, std::string_view text) {
  // NFKD makes a text at most 11 times as long, but replacements in a row could go on doubling it.
  constexpr std::size_t max_growth = 16;
  std::string normal(text);
  for (const Normalization& step : steps) {
    normal = apply_step(step, normal);
    if (normal.size() > max_growth * (text.size() + Recipe::max_text_bytes)) {
      fail(ErrorCode::invalid_input,
           "the tokenizer's normalizer makes this text more than {} times as long", max_growth);
    }
  }
  return normal;
}

void split_words(const Recipe& recipe, std::string_view text, bool starts_text,
                 const WordVisitor& visit) {
  if (!text.empty()) split_from(0, recipe, text, starts_text, visit);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (std::size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  replaced += text;
  return replaced;
}

}  // namespace gpt2::text
