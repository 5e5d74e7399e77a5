#include "terminal/format.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <system_error>

namespace cli {

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  const auto rounded_up = [](double value, int decimals) {
    const double scale = std::pow(10, decimals);
    return fmt::format("{:.{}f}", std::ceil(value * scale) / scale, decimals);
  };
  double size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {" KiB", " MiB"}) {
    if (size < 1024) return rounded_up(size, size < 10 ? 1 : 0) + unit;
    size /= 1024;
  }
  return rounded_up(size, 2) + " GiB";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n\f\v";
  const std::size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

namespace {

/// A library field, with or without " = value", as the programs spell it.
std::string as_flag(std::string setting) {
  constexpr std::array same_names = {
      "ban",          "base",       "batch_size",      "cache_tokens",    "context",
      "cudnn",        "device",     "distinct",        "end_at_sentence", "end_at_word",
      "first_sample", "heal",       "hidden_layers",   "logit_bias",      "max_tokens",
      "memory",       "min_tokens", "no_repeat_ngram", "precision",       "repetition_penalty",
      "seed",         "stop",       "threads",         "tokenizer"};
  if (setting == "choices") return "--choice";
  if (setting == "constraint") return "--regex, --json-schema or --grammar";
  if (setting == "resume") return R"("resume")";
  const std::size_t name_size = std::min(setting.find(" = "), setting.size());
  if (std::ranges::count(same_names, setting.substr(0, name_size)) == 0) return '`' + setting + '`';
  std::replace(setting.begin(), setting.begin() + std::ptrdiff_t(name_size), '_', '-');
  if (name_size < setting.size()) setting.erase(name_size, 2);
  if (setting.ends_with(" MiB")) setting.replace(setting.size() - 4, 4, "M");
  return "--" + setting;
}

}  // namespace

std::string with_flags(std::string_view message) {
  std::string text;
  for (std::size_t open = 0; (open = message.find('`')) != std::string_view::npos;) {
    const std::size_t close = message.find('`', open + 1);
    if (close == std::string_view::npos) break;
    text += message.substr(0, open);
    text += as_flag(std::string(message.substr(open + 1, close - open - 1)));
    message.remove_prefix(close + 1);
  }
  return text += message;
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace cli
