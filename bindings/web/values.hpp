// From JavaScript's values to C++'s, strictly, and back. Embind's own conversions would turn a
// wrong type into some number, and garble a lone surrogate or a broken character.
#pragma once

#include <emscripten/val.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/gpt2.hpp"

namespace gpt2::web {

using emscripten::val;

/// Valid only until the call that it is passed to returns.
template <class Number>
val view_of(std::span<Number> numbers) {
  return val(emscripten::typed_memory_view(numbers.size(), numbers.data()));
}

template <class Numbers>
val copy_of(const Numbers& numbers) {
  return view_of(std::span(numbers)).template call<val>("slice");
}

inline val bytes_of(std::string_view text) {
  return copy_of(std::span(reinterpret_cast<const std::uint8_t*>(text.data()), text.size()));
}

inline val text_of(std::string_view text) { return val::module_property("decode")(bytes_of(text)); }

template <class Items, class Function>
val array_of(const Items& items, Function convert) {
  val array = val::array();
  for (const auto& item : items) array.call<void>("push", convert(item));
  return array;
}

/// Builds an object in one expression.
struct Object {
  Object& with(const char* name, const val& value) {
    result.set(name, value);
    return *this;
  }
  Object& with(const char* name, double number) { return with(name, val(number)); }

  val result = val::object();
};

/// Thrown for a value that cannot be used.
[[noreturn]] inline void refuse(std::string_view name, std::string_view fault) {
  throw Error{ErrorCode::invalid_input, "`" + std::string(name) + "` " + std::string(fault)};
}

inline void read(const val& from, std::string_view name, bool& to) {
  if (!from.isTrue() && !from.isFalse()) refuse(name, "must be true or false");
  to = from.isTrue();
}

inline void read(const val& from, std::string_view name, float& to) {
  if (!from.isNumber()) refuse(name, "must be a number");
  to = static_cast<float>(from.as<double>());
}

inline void read(const val& from, std::string_view name, int& to) {
  const double number = from.isNumber() ? from.as<double>() : NAN;
  if (number != std::trunc(number) || std::abs(number) > std::numeric_limits<int>::max()) {
    refuse(name, "must be a whole number below 2^31");
  }
  to = static_cast<int>(number);
}

inline void read(const val& from, std::string_view name, std::uint64_t& to) {
  const val big = val::global("BigInt");
  const bool is_safe = val::global("Number").call<bool>("isSafeInteger", from);
  const val whole = is_safe ? big(from) : from;
  if (!whole.typeOf().equals(val("bigint")) || !big.call<val>("asUintN", 64, whole).equals(whole)) {
    refuse(name, "must be a whole number from 0 to 2^53 - 1, or a bigint below 2^64");
  }
  to = whole.as<std::uint64_t>();
}

inline void read(const val& from, std::string_view name, std::string& to) {
  if (!from.isString()) refuse(name, "must be a string");
  const val bytes = val::module_property("encode")(from);
  to.resize(bytes["length"].as<std::size_t>());
  view_of(std::span(reinterpret_cast<std::uint8_t*>(to.data()), to.size()))
      .call<void>("set", bytes);
}

template <class Item>
void read(const val& from, std::string_view name, std::optional<Item>& to) {
  read(from, name, to.emplace());
}

inline void read(const val& from, std::string_view name, TokenBias& to);

template <class Item>
void read(const val& from, std::string_view name, std::vector<Item>& to) {
  if (from.isNull() || from.isUndefined() || from.isString() || !from["length"].isNumber()) {
    refuse(name, "must be an array");
  }
  to.resize(from["length"].as<std::size_t>());
  for (std::size_t i = 0; i < to.size(); ++i) {
    read(from[i], std::string(name) + '[' + std::to_string(i) + ']', to[i]);
  }
}

/// Reads an object's fields. Those that are undefined keep their defaults.
class Fields {
 public:
  explicit Fields(val object) : object_(std::move(object)) {}

  val take(const char* name) {
    known_.emplace_back(name);
    return object_[name];
  }

  template <class Value>
  Fields& operator()(const char* name, Value& to) {
    if (const val from = take(name); !from.isUndefined()) read(from, name, to);
    return *this;
  }

  /// Call it last. `kind` says what the object is, as in "a request".
  void refuse_others(std::string_view kind) const {
    std::vector<std::string> names;
    read(val::global("Object").call<val>("keys", object_), kind, names);
    for (const std::string& name : names) {
      if (std::ranges::find(known_, name) != known_.end()) continue;
      std::string fault = "is not a field of " + std::string(kind) + "; those are";
      for (const std::string_view known : known_) (fault += ' ') += known;
      refuse(name, fault);
    }
  }

 private:
  val object_;
  std::vector<std::string_view> known_;
};

inline void read(const val& from, std::string_view name, TokenBias& to) {
  if (from.isNull() || from.isUndefined()) refuse(name, "must have a token and a bias");
  read(from["token"], std::string(name) + ".token", to.token);
  read(from["bias"], std::string(name) + ".bias", to.bias);
}

}  // namespace gpt2::web
