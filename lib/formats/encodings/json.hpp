// JSON read as a stream of values: a tree would take memory that no plan can bound.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "formats/files/source.hpp"

namespace gpt2::json {

inline constexpr std::size_t max_depth = 32;
inline constexpr std::size_t max_string_bytes = 32 << 10;
/// The most memory that a walk takes, for any file.
inline constexpr std::size_t walk_bytes = 1 << 20;

/// One level of the way to a value: `key` in an object, `index` in an array.
struct Step {
  std::string key;
  std::size_t index = 0;
};

using Path = std::span<const Step>;
using Value = std::variant<std::nullptr_t, bool, std::int64_t, double, std::string_view>;
using Visitor = std::function<void(Path, const Value&)>;

/// Calls `visit` with each scalar, in order. Bad JSON fails as `bad_model`, naming the source.
void walk(const Source& source, const Visitor& visit);
void walk(const Source& source, std::uint64_t offset, std::uint64_t size, const Visitor& visit);

/// The value as a message should show it.
std::string describe(const Value& value);

}  // namespace gpt2::json
