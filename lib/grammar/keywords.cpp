#include "grammar/keywords.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <limits>
#include <utility>

namespace gpt2::grammar {
namespace {

constexpr std::size_t max_schema_steps = 20'000'000;
constexpr int max_reference_chain = 64;
constexpr double first_inexact_integer = 9007199254740992.0;  // 2^53

enum class Takes { anything, boolean, number, count, string, strings, array, schemas, object };

struct Keyword {
  std::string_view name;
  Takes takes;
  Types limits = 0;  ///< The types that it speaks of, unless it speaks of all.
};

// Any keyword that is in neither of these lists is refused.
constexpr Keyword enforced[] = {{"$ref", Takes::string},
                                {"allOf", Takes::schemas},
                                {"anyOf", Takes::schemas},
                                {"oneOf", Takes::schemas},
                                {"type", Takes::anything},
                                {"enum", Takes::array},
                                {"const", Takes::anything},
                                {"minimum", Takes::number, types::number},
                                {"maximum", Takes::number, types::number},
                                {"exclusiveMinimum", Takes::number, types::number},
                                {"exclusiveMaximum", Takes::number, types::number},
                                {"multipleOf", Takes::number, types::number},
                                {"minLength", Takes::count, types::string},
                                {"maxLength", Takes::count, types::string},
                                {"pattern", Takes::string, types::string},
                                {"format", Takes::string, types::string},
                                {"items", Takes::anything, types::array},
                                {"prefixItems", Takes::schemas, types::array},
                                {"additionalItems", Takes::anything, types::array},
                                {"minItems", Takes::count, types::array},
                                {"maxItems", Takes::count, types::array},
                                {"uniqueItems", Takes::boolean, types::array},
                                {"properties", Takes::object, types::object},
                                {"required", Takes::strings, types::object},
                                {"additionalProperties", Takes::anything, types::object},
                                {"propertyNames", Takes::anything, types::object},
                                {"minProperties", Takes::count, types::object},
                                {"maxProperties", Takes::count, types::object}};

struct NumberFormat {
  std::string_view name;
  double minimum;
  double maximum;
};

// Schemas that are made from C# or Rust types name the type that must hold the number.
constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr NumberFormat number_formats[] = {{"int8", -128, 127},
                                           {"uint8", 0, 255},
                                           {"int16", -32768, 32767},
                                           {"uint16", 0, 65535},
                                           {"int32", -0x1p31, 0x1p31 - 1},
                                           {"uint32", 0, 0x1p32 - 1},
                                           {"int64", -infinite, infinite},
                                           {"uint64", 0, infinite},
                                           {"float", -3.4e38, 3.4e38},
                                           {"double", -infinite, infinite}};

const NumberFormat* find_number_format(std::string_view name) {
  for (const NumberFormat& format : number_formats) {
    if (format.name == name) return &format;
  }
  return nullptr;
}

/// The list of a tuple's items. Before draft 2020-12, it was the value of `items`.
const Json* tuple_in(const Json& subschema) {
  const Json* items = subschema.find("items");
  return items && items->kind == Json::Kind::array ? items : subschema.find("prefixItems");
}

/// The subschema of the items after those.
const Json* later_items_in(const Json& subschema) {
  const Json* items = subschema.find("items");
  return items && items->kind == Json::Kind::array ? subschema.find("additionalItems") : items;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_annotation(std::string_view name) {
  return name.starts_with("x-") ||
         is_among(name,
                  {"$comment", "$defs", "definitions", "title", "description", "default",
                   "examples", "example", "deprecated", "readOnly", "writeOnly", "discriminator"});
}

const Keyword* find_keyword(std::string_view name) {
  for (const Keyword& keyword : enforced) {
    if (keyword.name == name) return &keyword;
  }
  return nullptr;
}

Types type_of(const Json& value) {
  switch (value.kind) {
    case Json::Kind::null:
      return types::null;
    case Json::Kind::boolean:
      return types::boolean;
    case Json::Kind::string:
      return types::string;
    case Json::Kind::array:
      return types::array;
    case Json::Kind::object:
      return types::object;
    case Json::Kind::number:
      break;
  }
  return value.number == std::floor(value.number) ? types::integer : types::fraction;
}

/// What the keyword `type` names, or 0 if it is malformed.
Types types_named(const Json& value) {
  constexpr std::pair<std::string_view, Types> names[] = {
      {"null", types::null},     {"boolean", types::boolean}, {"integer", types::integer},
      {"number", types::number}, {"string", types::string},   {"array", types::array},
      {"object", types::object}};
  Types named = 0;
  for (const auto& [name, type] : names) {
    if (value.kind == Json::Kind::string && value.text == name) named = type;
  }
  for (const Json& item : value.items) {
    if (value.kind != Json::Kind::array || types_named(item) == 0) return 0;
    named |= types_named(item);
  }
  return named;
}

/// What the value should have been, or null if it is.
const char* expectation(Takes takes, const Json& value) {
  const Types type = type_of(value);
  const auto is_string = [](const Json& item) { return item.kind == Json::Kind::string; };
  const auto unless = [](bool holds, const char* what) { return holds ? nullptr : what; };
  switch (takes) {
    case Takes::boolean:
      return unless(type == types::boolean, "true or false");
    case Takes::number:
      return unless((type & types::number) != 0, "a number");
    case Takes::count:
      return unless(type == types::integer && value.number >= 0, "a count");
    case Takes::string:
      return unless(type == types::string, "a string");
    case Takes::array:
      return unless(type == types::array, "a list");
    case Takes::object:
      return unless(type == types::object, "an object");
    case Takes::schemas:
      return unless(type == types::array && !value.items.empty(), "a list of schemas");
    case Takes::strings:
      return unless(
          type == types::array && std::all_of(value.items.begin(), value.items.end(), is_string),
          "a list of strings");
    case Takes::anything:
      break;
  }
  return nullptr;
}

/// A bound on the work of comparing a value with another.
std::size_t weight_of(const Json& value) {
  std::size_t weight = 1 + (value.key.size() + value.text.size()) / 64;
  for (const Json& item : value.items) weight += weight_of(item);
  return weight + (value.kind == Json::Kind::object ? value.items.size() * value.items.size() : 0);
}

bool is_exact(const Json& value) {
  return std::fabs(value.number) < first_inexact_integer &&
         std::all_of(value.items.begin(), value.items.end(), is_exact);
}

}  // namespace

bool is_free_format(const Json& format) {
  return is_among(format.text, {"password", "binary", "path"}) || find_number_format(format.text);
}

void Schema::refuse(const Json& place, const std::string& problem) const {
  throw Refusal("at " + root.pointer_to(place) + " of the schema: " + problem);
}

void Schema::spend(std::size_t steps) {
  steps_ += steps;
  if (steps_ <= max_schema_steps) return;
  throw Refusal("the schema is too large: the limit is " + std::to_string(max_schema_steps) +
                " steps to combine its parts; use fewer anyOf, oneOf and allOf");
}

void Demands::check(const Json& keyword, const Json& subschema) const {
  const auto refuse = [&](const std::string& problem) {
    schema_->refuse(keyword, "'" + json_escaped(keyword.key) + "' " + problem);
  };
  if (is_annotation(keyword.key)) return;
  if (is_among(keyword.key, {"$schema", "$id"})) {
    if (&subschema != &schema_->root) refuse("is supported only at the top of the schema");
    if (keyword.key == "$schema" && keyword.text.find("//json-schema.org/") == std::string::npos)
      refuse("must name one of JSON Schema's own drafts");
    return;
  }
  const Keyword* known = find_keyword(keyword.key);
  if (!known) refuse("cannot be enforced; remove it, or check it after generating");
  if (const char* expected = expectation(known->takes, keyword))
    refuse(std::string("must be ") + expected);
  if (keyword.key == "type" && types_named(keyword) == 0) refuse("must name JSON's types");
  if (keyword.key == "format" && !is_free_format(keyword) && format_pattern(keyword.text).empty())
    refuse(keyword.print() + " cannot be enforced; use 'pattern'");
  if (!is_among(keyword.key, {"items", "prefixItems"}) || keyword.kind != Json::Kind::array) return;
  const Json* draft = schema_->root.find("$schema");
  const bool is_2020 = draft && draft->text.find("2020") != std::string::npos;
  if (keyword.key == "prefixItems" && draft && !is_2020) refuse("needs draft 2020-12");
  if (keyword.key == "items" && (is_2020 || subschema.find("prefixItems")))
    refuse("must be one schema; for a tuple, use 'prefixItems'");
}

void Demands::add(const Json& subschema, int owner) {
  schema_->spend(1 + parts_.size() + 32 * subschema.items.size());
  if (subschema.kind != Json::Kind::object && subschema.kind != Json::Kind::boolean)
    schema_->refuse(subschema, "a schema must be an object, true or false");
  int chain = 0;
  for (int at = owner; at >= 0; at = parts_[at].owner) {
    if (parts_[at].json == &subschema)
      schema_->refuse(*parts_[owner].json,
                      "'$ref' leads back here with no object or array between");
    if (++chain == max_reference_chain)
      schema_->refuse(subschema, "the limit is 64 of '$ref', 'allOf', 'anyOf' or 'oneOf' in a row");
  }
  const auto is_same = [&](const Part& part) { return part.json == &subschema; };
  if (std::any_of(parts_.begin(), parts_.end(), is_same)) return;

  const int index = static_cast<int>(parts_.size());
  parts_.push_back({&subschema, owner});
  for (const Json& keyword : subschema.items) {
    check(keyword, subschema);
    if (keyword.key == "anyOf" || keyword.key == "oneOf") undecided_.push_back({&keyword, index});
    if (keyword.key == "allOf") {
      for (const Json& each : keyword.items) add(each, index);
    }
    if (keyword.key != "$ref") continue;
    schema_->spend(keyword.text.size() * 16);
    const Json* target = schema_->root.resolve(keyword.text);
    if (!target)
      schema_->refuse(keyword, "'$ref' must point into this schema, as \"#/$defs/Name\" does");
    add(*target, index);
  }
}

std::vector<Demands> Demands::branches() const {
  const auto [keyword, owner] = undecided_.back();
  std::vector<Demands> ways;
  std::vector<Demands> alone;
  for (const Json& branch : keyword->items) {
    schema_->spend(16 * (parts_.size() + undecided_.size()));
    ways.push_back(*this);
    ways.back().undecided_.pop_back();
    ways.back().add(branch, owner);
    if (keyword->key == "oneOf") alone.emplace_back(*schema_).add(branch);
  }
  for (std::size_t i = 0; i < alone.size(); ++i) {
    for (std::size_t j = 0; j < alone.size(); ++j) {
      if (i == j || ways[i].keep_apart_from(alone[j])) continue;
      schema_->refuse(*keyword, "'oneOf' cannot be enforced, as a value might fit both " +
                                    std::to_string(i) + " and " + std::to_string(j) +
                                    "; use 'anyOf', or give each a property with its own 'const'");
    }
  }
  return ways;
}

// True only if types or constants prove that no value fits both.
bool Demands::excludes(const Demands& other) const {
  if ((allowed_types() & other.allowed_types()) == 0) return true;
  const auto mine = constants();
  return mine && std::none_of(mine->begin(), mine->end(),
                              [&](const Json* constant) { return other.admits(*constant); });
}

// Narrows what is generated, if need be, until none of it fits `other`. False if it finds no way.
bool Demands::keep_apart_from(const Demands& other) {
  if (excludes(other)) return true;
  if (intended_types() == types::object) only_objects_ = true;
  if ((allowed_types() & other.allowed_types()) != types::object) return false;
  std::vector<std::string_view> candidates = keys();
  std::stable_partition(candidates.begin(), candidates.end(),
                        [&](std::string_view key) { return is_required(key); });
  for (const std::string_view key : candidates) {
    const Demands member = of_member(key);
    if (member.allowed_types() == 0 || !member.excludes(other.of_member(key))) continue;
    if (is_omitted(key)) continue;
    if (!is_required(key)) tags_.push_back(key);
    return true;
  }
  // With no keys of its own the model makes them up, and might write the one to be left out.
  if (candidates.empty()) return false;
  for (const std::string_view key : other.keys()) {
    if (!other.is_required(key) || is_required(key)) continue;
    omitted_.push_back(key);
    return true;
  }
  return false;
}

std::vector<const Json*> Demands::all(std::string_view keyword) const {
  std::vector<const Json*> values;
  for (const Part& part : parts_) {
    schema_->spend(1 + part.json->items.size());
    if (const Json* value = part.json->find(keyword)) values.push_back(value);
  }
  return values;
}

Types Demands::allowed_types() const {
  const auto is_false = [](const Part& part) { return part.json->text == "false"; };
  Types allowed = std::any_of(parts_.begin(), parts_.end(), is_false) ? 0 : types::all;
  if (only_objects_) allowed &= types::object;
  for (const Json* type : all("type")) {
    schema_->spend(type->items.size());
    allowed &= types_named(*type);
  }
  return allowed;
}

Types Demands::intended_types() const {
  const Types allowed = allowed_types();
  if (allowed != types::all) return allowed;
  Types spoken_of = 0;
  for (const Keyword& keyword : enforced)
    spoken_of |= all(keyword.name).empty() ? 0 : keyword.limits;
  return spoken_of == 0 ? allowed : spoken_of;
}

Bounds Demands::bounds() const {
  Bounds bounds;
  const auto raise = [&](double& bound, std::string_view keyword) {
    for (const Json* value : all(keyword)) bound = std::max(bound, value->number);
  };
  const auto lower = [&](double& bound, std::string_view keyword) {
    for (const Json* value : all(keyword)) bound = std::min(bound, value->number);
  };
  raise(bounds.minimum, "minimum");
  raise(bounds.exclusive_minimum, "exclusiveMinimum");
  lower(bounds.maximum, "maximum");
  lower(bounds.exclusive_maximum, "exclusiveMaximum");
  return bounds;
}

Bounds Demands::intended_bounds() const {
  Bounds intended = bounds();
  for (const Json* name : all("format")) {
    const NumberFormat* format = find_number_format(name->text);
    if (!format) continue;
    intended.minimum = std::max(intended.minimum, format->minimum);
    intended.maximum = std::min(intended.maximum, format->maximum);
  }
  return intended;
}

Counts Demands::counts(std::string_view min_keyword, std::string_view max_keyword) const {
  Counts counts;
  for (const Json* value : all(min_keyword)) {
    if (value->number > max_count)
      schema_->refuse(*value, "'" + value->key + "' may be at most " + std::to_string(max_count));
    counts.min = std::max(counts.min, static_cast<int>(value->number));
  }
  for (const Json* value : all(max_keyword))
    counts.max = std::min(counts.max, static_cast<int>(std::min<double>(value->number, max_count)));
  return counts;
}

// Checks types, constants, bounds and lengths. It is never false for a valid value.
bool Demands::admits(const Json& constant) const {
  const Types type = type_of(constant);
  if ((allowed_types() & type) == 0) return false;
  const std::size_t weight = weight_of(constant);
  const auto is_same = [&](const Json& other) {
    schema_->spend(weight);
    return constant.equals(other);
  };
  for (const Json* value : all("const")) {
    if (!is_same(*value)) return false;
  }
  for (const Json* list : all("enum")) {
    const bool is_own = !list->items.empty() && std::less_equal()(list->items.data(), &constant) &&
                        std::less_equal()(&constant, &list->items.back());
    if (!is_own && std::none_of(list->items.begin(), list->items.end(), is_same)) return false;
  }
  if ((type & types::number) != 0) {
    const Bounds range = bounds();
    return !range.is_too_low(constant.number) && !range.is_too_high(constant.number);
  }
  if (type != types::string) return true;
  schema_->spend(constant.text.size());
  const auto length = static_cast<double>(characters_of(constant.text).size());
  const auto least = all("minLength");
  const auto most = all("maxLength");
  return std::all_of(least.begin(), least.end(), [&](auto* n) { return length >= n->number; }) &&
         std::all_of(most.begin(), most.end(), [&](auto* n) { return length <= n->number; });
}

std::optional<std::vector<const Json*>> Demands::constants() const {
  std::vector<const Json*> values = all("const");
  const std::vector<const Json*> lists = all("enum");
  if (values.empty() && lists.empty()) return {};
  if (values.empty()) {
    for (const Json& item : lists[0]->items) values.push_back(&item);
  }
  std::erase_if(values, [&](const Json* value) { return !admits(*value); });

  Types left = 0;
  for (const Json* value : values) {
    if (!is_exact(*value)) schema_->refuse(*value, "a constant number must be below 2^53");
    left |= type_of(*value);
  }
  for (const Keyword& keyword : enforced) {
    const bool is_checked = is_among(keyword.name, {"minimum", "maximum", "exclusiveMinimum",
                                                    "exclusiveMaximum", "minLength", "maxLength"});
    if (is_checked || (keyword.limits & left) == 0) continue;
    for (const Json* value : all(keyword.name)) {
      if (keyword.name == "format" && is_free_format(*value)) continue;
      schema_->refuse(*value, "'" + value->key + "' cannot be enforced beside 'enum' or 'const'");
    }
  }
  return values;
}

std::vector<std::string_view> Demands::keys() const {
  std::vector<std::string_view> keys;
  const auto list = [&](std::string_view key) {
    schema_->spend((1 + keys.size()) * (1 + key.size() / 64));
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
  };
  for (const Json* properties : all("properties")) {
    for (const Json& property : properties->items) list(property.key);
  }
  for (const Json* required : all("required")) {
    for (const Json& name : required->items) list(name.text);
  }
  return keys;
}

bool Demands::is_required(std::string_view key) const {
  for (const Json* required : all("required")) {
    schema_->spend(required->items.size());
    for (const Json& name : required->items) {
      if (name.text == key) return true;
    }
  }
  return std::find(tags_.begin(), tags_.end(), key) != tags_.end();
}

bool Demands::is_omitted(std::string_view key) const {
  schema_->spend(omitted_.size());
  return std::find(omitted_.begin(), omitted_.end(), key) != omitted_.end();
}

Demands Demands::of_keys() const {
  Demands names(*schema_);
  for (const Json* subschema : all("propertyNames")) names.add(*subschema);
  return names;
}

Demands Demands::of_member(std::optional<std::string_view> key) const {
  Demands member(*schema_);
  for (const Part& part : parts_) {
    const Json* properties = part.json->find("properties");
    schema_->spend(1 + part.json->items.size() + (properties ? properties->items.size() : 0));
    const Json* subschema = properties && key ? properties->find(*key) : nullptr;
    if (!subschema) subschema = part.json->find("additionalProperties");
    if (subschema) member.add(*subschema);
  }
  return member;
}

Demands::Tuple Demands::tuple() const {
  Tuple tuple;
  for (const Part& part : parts_) {
    schema_->spend(1 + part.json->items.size());
    if (const Json* items = tuple_in(*part.json))
      tuple.size = std::max(tuple.size, static_cast<int>(items->items.size()));
    if (later_items_in(*part.json)) tuple.speaks_of_more = true;
  }
  return tuple;
}

Demands Demands::of_item(std::size_t index) const {
  Demands item(*schema_);
  for (const Part& part : parts_) {
    schema_->spend(1 + part.json->items.size());
    const Json* prefix = tuple_in(*part.json);
    const bool is_in_prefix = prefix && index < prefix->items.size();
    const Json* subschema = is_in_prefix ? &prefix->items[index] : later_items_in(*part.json);
    if (subschema) item.add(*subschema);
  }
  return item;
}

std::vector<const void*> Demands::identity() const {
  // A part that only refers to others, or only has annotations, makes no difference.
  const auto asks = [](const Json& keyword) {
    return find_keyword(keyword.key) && !is_among(keyword.key, {"$ref", "allOf", "anyOf", "oneOf"});
  };
  std::vector<const void*> identity;
  for (const auto& [json, owner] : parts_) {
    if (json->text == "false" || std::any_of(json->items.begin(), json->items.end(), asks))
      identity.push_back(json);
  }
  identity.push_back(nullptr);
  for (const Part& part : undecided_) identity.push_back(part.json);
  for (const std::string_view tag : tags_) identity.push_back(tag.data());
  identity.push_back(only_objects_ ? schema_ : nullptr);
  for (const std::string_view key : omitted_) identity.push_back(key.data());
  return identity;
}

}  // namespace gpt2::grammar
