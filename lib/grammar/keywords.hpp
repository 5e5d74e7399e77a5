// What a schema asks of one value: the keywords that are understood, and what they add up to.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/json.hpp"
#include "grammar/scalars.hpp"

namespace gpt2::grammar {

/// A set of JSON's types. A number is an integer or has a fraction.
using Types = unsigned;
namespace types {
inline constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32,
                       object = 64, number = integer | fraction, all = 127;
}

/// The whole document, for references and messages.
class Schema {
 public:
  explicit Schema(std::string_view source) : root(Json::parse(source)) {}

  [[noreturn]] void refuse(const Json& place, const std::string& problem) const;
  /// Bounds the work, which `anyOf` inside `allOf` can make exponential.
  void spend(std::size_t steps);

  const Json root;

 private:
  std::size_t steps_ = 0;
};

/// The subschemas that all apply to one value, with `$ref` and `allOf` followed.
class Demands {
 public:
  explicit Demands(Schema& schema) : schema_(&schema) {}

  /// Refuses a keyword that is unknown, malformed or cannot be enforced.
  void add(const Json& subschema) { add(subschema, -1); }

  /// Whether an `anyOf` or `oneOf` is still to be decided. The questions below ignore those.
  bool has_branches() const { return !undecided_.empty(); }
  /// Decides one of them, in each possible way.
  std::vector<Demands> branches() const;

  /// Each value that a subschema gives this keyword.
  std::vector<const Json*> all(std::string_view keyword) const;
  Types allowed_types() const;
  /// Without a `type`, only the types that the other keywords speak of.
  Types intended_types() const;
  /// Also inside the range of a `format` such as int32, which not every validator checks.
  Bounds intended_bounds() const;
  Counts counts(std::string_view min_keyword, std::string_view max_keyword) const;
  /// What `enum` and `const` leave, if there is either.
  std::optional<std::vector<const Json*>> constants() const;

  /// The names in `properties`, in order, and then the other required ones.
  std::vector<std::string_view> keys() const;
  bool is_required(std::string_view key) const;
  bool is_omitted(std::string_view key) const;
  /// What `propertyNames` asks of every key.
  Demands of_keys() const;
  /// Without a key, for a member that no subschema names.
  Demands of_member(std::optional<std::string_view> key) const;

  struct Tuple {
    int size = 0;  ///< How many of an array's first items have a subschema of their own.
    bool speaks_of_more = false;
  };
  Tuple tuple() const;
  Demands of_item(std::size_t index) const;

  /// The same for demands that allow the same values, so that a recursive schema comes to an end.
  std::vector<const void*> identity() const;
  /// The last subschema that was added, for a message.
  const Json& place() const { return parts_.empty() ? schema_->root : *parts_.back().json; }

 private:
  struct Part {
    const Json* json;
    int owner;  ///< The part that led to this one, or -1.
  };

  void add(const Json& subschema, int owner);
  void check(const Json& keyword, const Json& subschema) const;
  Bounds bounds() const;
  bool admits(const Json& constant) const;
  bool excludes(const Demands& other) const;
  bool keep_apart_from(const Demands& other);

  Schema* schema_;
  std::vector<Part> parts_;
  std::vector<Part> undecided_;

  // These three keep a branch of a `oneOf` apart from the others.
  std::vector<std::string_view> tags_;     ///< Keys that are always written.
  std::vector<std::string_view> omitted_;  ///< Keys that are never written.
  bool only_objects_ = false;
};

/// Whether a `format` leaves a string free.
bool is_free_format(const Json& format);

}  // namespace gpt2::grammar
