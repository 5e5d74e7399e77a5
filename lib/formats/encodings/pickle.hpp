// Python's pickle format, read as data. A call that a pickle asks for is recorded and never made.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "formats/files/cursor.hpp"

namespace gpt2::pickle {

inline constexpr std::uint64_t max_memory_bytes = 64 << 20;
inline constexpr std::size_t max_text_bytes = 1024;

enum class Kind : std::uint8_t {
  other,  ///< An integer or a text that is too long to be a size or a name.
  none,
  real,        ///< `integer` holds its bits.
  integer,     ///< Booleans too.
  text,        ///< Bytes too.
  sequence,    ///< A tuple, list or set.
  dictionary,  ///< Its items are keys and values in turn.
  global,      ///< Its text is "module.name".
  call,        ///< Its items are what is called, the arguments, and the object's state if any.
  persistent,  ///< Data outside the pickle. Its item says which.
};

/// Objects may refer to each other in circles.
struct Object {
  Kind kind = Kind::other;
  std::int64_t integer = 0;
  std::string text = {};
  std::vector<const Object*> items = {};

  /// A missing item is returned as an object of the kind `other`, so look-ups can be chained.
  const Object& at(std::size_t index) const;
  const Object& find(std::string_view key) const;
  /// A dictionary itself, or the attributes of an instance such as a dataclass.
  const Object& fields() const;

  double real() const { return std::bit_cast<double>(integer); }
  bool is_number() const { return kind == Kind::integer || kind == Kind::real; }
  bool is_count() const { return kind == Kind::integer && integer >= 0; }
};

class Pickle {
 public:
  /// Reads one pickle of protocol 2 to 5, and leaves the cursor after it.
  explicit Pickle(Cursor& cursor);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }
  const std::deque<Object>& objects() const { return objects_; }
  /// The most that it held while it was read.
  std::uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  class Machine;

  std::deque<Object> objects_;
  const Object* root_ = nullptr;
  std::uint64_t memory_bytes_ = 0;
};

}  // namespace gpt2::pickle
