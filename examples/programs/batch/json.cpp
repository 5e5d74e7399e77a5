#include "batch/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "terminal/failure.hpp"

namespace cli {
namespace {

void expect_kind(bool right, const char* kind, std::string_view value) {
  if (right) return;
  fail(ErrorCode::invalid_input, "must be {}, not {}{}", kind, value.substr(0, 40),
       value.size() > 40 ? "..." : "");
}

/// What lies between the brackets of an array or an object.
std::string_view items_of(std::string_view value) {
  return trimmed(value.substr(1, value.size() - 2));
}

/// Takes the next key or value off `items`.
std::string_view take_item(std::string_view& items) {
  std::size_t end = 0;
  bool in_string = false;
  for (int depth = 0; end < items.size(); ++end) {
    const char mark = items[end];
    if (mark == '\\') ++end;
    if (mark == '"') in_string = !in_string;
    if (in_string) continue;
    if (mark == '[' || mark == '{') ++depth;
    if (mark == ']' || mark == '}') --depth;
    if (depth == 0 && (mark == ',' || mark == ':')) break;
  }
  const std::string_view item = trimmed(items.substr(0, end));
  items.remove_prefix(std::min(end + 1, items.size()));
  return item;
}

/// The number as it would be typed after a flag. Data frames write the whole number 5 as 5.0.
std::string number_of(std::string_view value) {
  expect_kind(value.find_first_of("-0123456789") == 0, "a number", value);
  if (value.find_first_of(".eE") == std::string_view::npos) return std::string(value);
  const auto number = Json::parse(value).get<double>();
  const bool whole = number == std::trunc(number) && std::abs(number) <= 0x1p53;
  return whole ? fmt::format("{:.0f}", number) : fmt::format("{}", number);
}

bool truth_of(std::string_view value) {
  expect_kind(value == "true" || value == "false", "true or false", value);
  return value == "true";
}

template <class Target>
Target* target_of(const Setting& setting) {
  Target* const* target = std::get_if<Target*>(&setting.target);
  return target != nullptr ? *target : nullptr;
}

}  // namespace

void check_json(std::string_view text) {
  const auto keep_nothing = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > 64) fail(ErrorCode::invalid_input, "the JSON is nested more than 64 levels deep");
    return false;
  };
  try {
    const Json nothing = Json::parse(text, keep_nothing);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) fail(ErrorCode::invalid_input, "the JSON ends too soon");
    fail(ErrorCode::invalid_input, "this is not valid JSON, at byte {}", error.byte);
  } catch (const Json::out_of_range&) {
    fail(ErrorCode::invalid_input, "a number in the JSON is too large");
  }
}

JsonFields fields_of(std::string_view object) {
  object = trimmed(object);
  expect_kind(object.starts_with('{'), "an object", object);
  JsonFields fields;
  for (std::string_view items = items_of(object); !items.empty();) {
    std::string& value = fields[string_of(take_item(items))];
    value = take_item(items);
  }
  return fields;
}

std::string string_of(std::string_view value) {
  expect_kind(value.starts_with('"'), "a string", value);
  return std::move(Json::parse(value).get_ref<std::string&>());
}

void set_from_json(const Setting& setting, std::string_view value) {
  value = trimmed(value);
  if (auto* truth = target_of<bool>(setting)) {
    *truth = truth_of(value);
  } else if (const auto* negated = std::get_if<Negated>(&setting.target)) {
    *negated->value = !truth_of(value);
  } else if (auto* texts = target_of<std::vector<std::string>>(setting)) {
    texts->clear();
    std::string_view items = value.starts_with('[') ? items_of(value) : value;
    while (!items.empty()) texts->push_back(string_of(take_item(items)));
  } else if (auto* tokens = target_of<std::vector<gpt2::Token>>(setting)) {
    expect_kind(value.starts_with('['), "an array of token ids", value);
    tokens->clear();
    std::string_view items = items_of(value);
    while (!items.empty()) set_from_text(setting, number_of(take_item(items)));
  } else if (auto* biases = target_of<std::vector<gpt2::TokenBias>>(setting)) {
    expect_kind(value.starts_with('{'), R"(an object such as {"198": -2.5})", value);
    biases->clear();
    for (const auto& [token, bias] : fields_of(value)) {
      // JSON has no infinity, so "-inf" comes as a string.
      const std::string number = bias.starts_with('"') ? string_of(bias) : number_of(bias);
      set_from_text(setting, token + '=' + number);
    }
  } else if (target_of<std::string>(setting) != nullptr ||
             target_of<std::optional<std::string>>(setting) != nullptr) {
    set_from_text(setting, string_of(value));
  } else {
    set_from_text(setting, number_of(value));
  }
}

std::string key_of(const Setting& setting) {
  std::string key = setting.name;
  std::replace(key.begin(), key.end(), '-', '_');
  return key;
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string json_line(const Json& value) { return json_text(value) + '\n'; }

void write_json_array(const Write& write, std::size_t size,
                      const std::function<Json(std::size_t)>& item) {
  constexpr std::size_t slice_size = 2048;
  for (std::size_t start = 0; start < size; start += slice_size) {
    Json slice = Json::array();
    for (std::size_t i = start; i < std::min(start + slice_size, size); ++i) {
      slice.push_back(item(i));
    }
    std::string text = json_text(slice);
    if (start > 0) text.front() = ',';
    text.pop_back();
    write(text);
  }
  write(size == 0 ? "[]" : "]");
}

}  // namespace cli
