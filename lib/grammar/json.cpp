#include "grammar/json.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <utility>

#include "grammar/rules.hpp"

namespace gpt2::grammar {
namespace {

constexpr std::size_t max_json_depth = 128;
constexpr std::size_t max_members = 1000;
constexpr std::size_t max_items = 10'000;

/// Builds the tree from nlohmann's events. Its own tree can end the process when memory runs out.
class TreeBuilder {
 public:
  bool null() { return add({.text = "null"}); }
  bool boolean(bool value) {
    return add({.kind = Json::Kind::boolean, .text = value ? "true" : "false"});
  }
  bool number_integer(std::int64_t value) { return whole(value); }
  bool number_unsigned(std::uint64_t value) { return whole(value); }
  bool number_float(double value, std::string text) {
    // The parser has put the locale's decimal point in.
    const std::size_t point = text.find_first_not_of("0123456789+-eE");
    if (point != std::string::npos) text[point] = '.';
    return add({.kind = Json::Kind::number, .text = std::move(text), .number = value});
  }
  bool string(const std::string& text) { return add({.kind = Json::Kind::string, .text = text}); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    if (open_.back()->find(name)) refuse("the key \"" + json_escaped(name) + "\" appears twice");
    key_ = name;
    return true;
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception& error) {
    // The message begins with a code in brackets, and may end with bytes of the source.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    message = message.substr(0, std::min<std::size_t>(message.find("; last read"), 200));
    throw Refusal("the schema is not JSON: " + std::string(message));
  }

  Json root;

 private:
  template <class Integer>
  bool whole(Integer value) {
    return number_float(static_cast<double>(value), std::to_string(value));
  }

  bool add(Json value) {
    if (open_.empty()) {
      root = std::move(value);
      return true;
    }
    Json& parent = *open_.back();
    const std::size_t limit = parent.kind == Json::Kind::object ? max_members : max_items;
    if (parent.items.size() == limit) refuse("the limit is " + std::to_string(limit) + " entries");
    value.key = std::exchange(key_, {});
    parent.items.push_back(std::move(value));
    return true;
  }

  bool open(Json::Kind kind) {
    if (open_.size() == max_json_depth)
      refuse("the limit is " + std::to_string(max_json_depth) + " levels of nesting");
    add({.kind = kind});
    open_.push_back(open_.empty() ? &root : &open_.back()->items.back());
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw Refusal("at " + root.pointer_to(*open_.back()) + " of the schema: " + problem);
  }

  std::vector<Json*> open_;
  std::string key_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string without_percent_escapes(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

bool find_path(const Json& from, const Json& value, std::string& path) {
  for (std::size_t i = 0; i < from.items.size(); ++i) {
    const Json& item = from.items[i];
    if (&item != &value && !find_path(item, value, path)) continue;
    const std::string name = replaced(replaced(item.key, "~", "~0"), "/", "~1");
    path.insert(0, "/" + (from.kind == Json::Kind::object ? name : std::to_string(i)));
    return true;
  }
  return false;
}

}  // namespace

Json Json::parse(std::string_view source) {
  // The parser would take it for the end of the text.
  if (source.find('\0') != std::string_view::npos)
    throw Refusal("the schema is not JSON: it holds a NUL byte; save it as UTF-8");
  TreeBuilder builder;
  nlohmann::json::sax_parse(source, &builder);
  return std::move(builder.root);
}

const Json* Json::find(std::string_view name) const {
  if (kind != Kind::object) return nullptr;
  for (const Json& member : items) {
    if (member.key == name) return &member;
  }
  return nullptr;
}

const Json* Json::resolve(std::string_view reference) const {
  if (reference != "#" && !reference.starts_with("#/")) return nullptr;
  const std::string path = without_percent_escapes(reference.substr(1));
  const Json* value = this;
  for (std::size_t at = 0; value && at < path.size();) {
    const std::size_t end = std::min(path.find('/', at + 1), path.size());
    const std::string step = path.substr(at + 1, end - at - 1);
    at = end;
    if (value->kind == Kind::array) {
      std::size_t index = 0;
      std::from_chars(step.data(), step.data() + step.size(), index);
      const bool exists = std::to_string(index) == step && index < value->items.size();
      value = exists ? &value->items[index] : nullptr;
    } else {
      value = value->find(replaced(replaced(step, "~1", "/"), "~0", "~"));
    }
  }
  return value;
}

std::string Json::pointer_to(const Json& value) const {
  std::string path;
  find_path(*this, value, path);
  return "#" + json_escaped(path);
}

bool Json::equals(const Json& other) const {
  if (kind != other.kind || items.size() != other.items.size()) return false;
  if (kind == Kind::number) return number == other.number;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Json* twin = kind == Kind::object ? other.find(items[i].key) : &other.items[i];
    if (!twin || !items[i].equals(*twin)) return false;
  }
  return text == other.text;
}

std::string Json::print() const {
  if (kind == Kind::string) return '"' + json_escaped(text) + '"';
  if (kind != Kind::array && kind != Kind::object) return text;
  std::string inner;
  for (const Json& item : items) {
    if (!inner.empty()) inner += ", ";
    if (kind == Kind::object) inner += '"' + json_escaped(item.key) + "\": ";
    inner += item.print();
  }
  return kind == Kind::object ? '{' + inner + '}' : '[' + inner + ']';
}

std::string json_escaped(std::string_view text) {
  constexpr std::string_view special = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  constexpr std::string_view digits = "0123456789abcdef";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (const std::size_t at = special.find(c); at != std::string_view::npos) {
      escaped += {'\\', letters[at]};
    } else if (byte < 0x20) {
      escaped += {'\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16]};
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace gpt2::grammar
