#include "batch/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "terminal/failure.hpp"

namespace cli {
namespace {

void expect(bool right, const char* kind, const Json& value) {
  if (right) return;
  const std::string found = value.dump(-1, ' ', /*ensure_ascii=*/true);
  fail(ErrorCode::invalid_input, "must be ", kind, ", not ", found.substr(0, 40),
       found.size() > 40 ? "..." : "");
}

/// As it would be typed after a flag. Data frames write the whole number 5 as 5.0.
std::string number_text(const Json& value) {
  expect(value.is_number(), "a number", value);
  const auto number = value.get<double>();
  const bool whole = number == std::trunc(number) && std::abs(number) <= 0x1p53;
  return value.is_number_float() && whole ? fixed(number, 0) : value.dump();
}

std::string text_of(const Json& value) {
  expect(value.is_string(), "a string", value);
  return value.get<std::string>();
}

bool truth_of(const Json& value) {
  expect(value.is_boolean(), "true or false", value);
  return value.get<bool>();
}

template <class Target>
Target* target_of(const Setting& setting) {
  Target* const* target = std::get_if<Target*>(&setting.target);
  return target != nullptr ? *target : nullptr;
}

}  // namespace

Json parse_json(std::string_view text) {
  // Copying and writing a value recurse.
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > 64) fail(ErrorCode::invalid_input, "the JSON is nested more than 64 levels deep");
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) fail(ErrorCode::invalid_input, "the JSON ends too soon");
    fail(ErrorCode::invalid_input, "this is not valid JSON, at byte ", error.byte);
  } catch (const Json::out_of_range&) {
    fail(ErrorCode::invalid_input, "a number in the JSON is too large");
  }
}

std::string json_line(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

std::string key_of(const Setting& setting) {
  std::string key = setting.name;
  std::replace(key.begin(), key.end(), '-', '_');
  return key;
}

void set_from_json(const Setting& setting, const Json& value) {
  if (auto* truth = target_of<bool>(setting)) {
    *truth = truth_of(value);
  } else if (const auto* negated = std::get_if<Negated>(&setting.target)) {
    *negated->value = !truth_of(value);
  } else if (auto* texts = target_of<std::vector<std::string>>(setting)) {
    texts->clear();
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      texts->push_back(text_of(item));
    }
  } else if (auto* tokens = target_of<std::vector<gpt2::Token>>(setting)) {
    expect(value.is_array(), "an array of token ids", value);
    tokens->clear();
    for (const Json& item : value) set_from_text(setting, number_text(item));
  } else if (auto* biases = target_of<std::vector<gpt2::TokenBias>>(setting)) {
    expect(value.is_object(), R"(an object such as {"198": -2.5})", value);
    biases->clear();
    for (auto bias = value.begin(); bias != value.end(); ++bias) {
      // JSON has no infinity, so "-inf" comes as a string.
      const std::string number = bias->is_string() ? text_of(*bias) : number_text(*bias);
      set_from_text(setting, bias.key() + '=' + number);
    }
  } else if (target_of<std::string>(setting) != nullptr ||
             target_of<std::optional<std::string>>(setting) != nullptr) {
    set_from_text(setting, text_of(value));
  } else {
    set_from_text(setting, number_text(value));
  }
}

}  // namespace cli
