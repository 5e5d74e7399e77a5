// From a JSON Schema to rules. XGrammar has a converter too, but it passes over keywords and
// combinations that it cannot enforce, and a text must never break its schema.
#include <algorithm>
#include <cmath>
#include <deque>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "grammar/keywords.hpp"
#include "grammar/notations.hpp"
#include "grammar/scalars.hpp"

namespace gpt2::grammar {
namespace {

class SchemaReader {
 public:
  SchemaReader(Rules& rules, std::string_view source) : rules_(rules), schema_(source) {}

  NodeId read() {
    Demands whole(schema_);
    whole.add(schema_.root);
    const NodeId root = value(std::move(whole));
    // Defining a rule declares those of its members, so no depth of schema can overflow the stack.
    for (; !undefined_.empty(); undefined_.pop_front())
      rules_.define(undefined_.front().first, body(undefined_.front().second));
    if (const auto dead = rules_.prune(root, Characters::all())) {
      schema_.refuse(places_.contains(*dead) ? *places_[*dead] : schema_.root,
                     "no value that can be generated fits this, and one is needed");
    }
    return root;
  }

 private:
  NodeId value(Demands demands) {
    const auto [entry, is_new] = values_.try_emplace(demands.identity());
    if (is_new) {
      entry->second = rules_.declare();
      places_[entry->second] = &demands.place();
      undefined_.emplace_back(entry->second, std::move(demands));
    }
    return entry->second;
  }

  NodeId body(const Demands& demands) {
    NodeIds ways;
    if (demands.has_branches()) {
      for (Demands& branch : demands.branches()) ways.push_back(value(std::move(branch)));
    } else if (const auto constants = demands.constants()) {
      for (const Json* constant : *constants) ways.push_back(rules_.text(constant->print()));
    } else {
      const Types wanted = demands.intended_types();
      if ((wanted & types::null) != 0) ways.push_back(rules_.text("null"));
      if ((wanted & types::boolean) != 0) ways.push_back(read_regex(rules_, "true|false"));
      if ((wanted & types::number) != 0)
        ways.push_back(number(demands, (wanted & types::fraction) == 0));
      if ((wanted & types::string) != 0) ways.push_back(string(demands));
      if ((wanted & types::array) != 0) ways.push_back(array(demands));
      if ((wanted & types::object) != 0) ways.push_back(object(demands));
    }
    return rules_.choice(ways);
  }

  /// Scalars with the same keywords share a rule, since each costs a pass over the vocabulary.
  template <class Make>
  NodeId shared(std::string kind, const Demands& demands,
                std::initializer_list<std::string_view> keywords, Make make) {
    for (const std::string_view keyword : keywords) {
      for (const Json* each : demands.all(keyword)) kind += " " + each->key + each->print();
    }
    schema_.spend(kind.size());
    if (!scalars_.contains(kind)) scalars_.emplace(kind, rules_.share(make()));
    places_.emplace(scalars_[kind], &demands.place());
    return scalars_[kind];
  }

  NodeId number(const Demands& demands, bool is_integer) {
    const Bounds bounds = demands.bounds();
    for (const Json* step : demands.all("multipleOf")) {
      if (is_integer && step->number == 1) continue;
      return multiple(demands, *step);
    }
    return shared(is_integer ? "integer" : "number", demands,
                  {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
                  [&] { return (is_integer ? json_integer : json_number)(rules_, bounds); });
  }

  NodeId multiple(const Demands& demands, const Json& step) {
    const bool is_whole =
        step.number >= 1 && step.number < 1e15 && step.number == std::floor(step.number);
    if (is_whole && demands.all("multipleOf").size() == 1) {
      if (step.number == 1) return json_integer(rules_, demands.bounds());
      const auto size = static_cast<long long>(step.number);
      if (const auto listed = json_multiple(rules_, demands.bounds(), size, 1000)) return *listed;
    }
    schema_.refuse(step,
                   "'multipleOf' can be enforced only for one whole number, with bounds that "
                   "leave at most 1000 multiples");
  }

  NodeId string(const Demands& demands) {
    return shared("string", demands, {"minLength", "maxLength", "pattern", "format"}, [&] {
      const Counts length = demands.counts("minLength", "maxLength");
      std::vector<const Json*> shapes = demands.all("pattern");
      for (const Json* format : demands.all("format")) {
        if (!is_free_format(*format)) shapes.push_back(format);
      }
      if (shapes.empty()) return json_string(rules_, length);
      const Json& shape = *shapes[0];
      for (const Json* other : shapes) {
        if (other->key == shape.key && other->text == shape.text) continue;
        schema_.refuse(*other,
                       "'" + other->key + "' cannot be enforced beside another pattern or format");
      }
      if (const auto rule = json_string(rules_, length, pattern(shape))) return *rule;
      schema_.refuse(shape, "'minLength' and 'maxLength' cannot be enforced beside this '" +
                                shape.key + "'; write the counts into a pattern with ^ and $");
    });
  }

  NodeId pattern(const Json& shape) {
    if (shape.key == "format") return read_regex(rules_, format_pattern(shape.text));
    try {
      return read_regex_for_search(rules_, shape.text);
    } catch (const Refusal& refusal) {
      schema_.refuse(shape, refusal.what());
    }
  }

  NodeId array(const Demands& demands) {
    Counts counts = demands.counts("minItems", "maxItems");
    for (const Json* unique : demands.all("uniqueItems")) {
      if (unique->text == "true" && counts.max > 1)
        schema_.refuse(*unique,
                       "'uniqueItems' cannot be enforced; remove repeats after generating");
    }
    int prefix = 0;
    for (const Json* each : demands.all("prefixItems"))
      prefix = std::max(prefix, static_cast<int>(each->items.size()));
    // A tuple ends with its last item, unless the schema speaks of more.
    if (prefix > 0 && demands.all("items").empty())
      counts.max = std::min(counts.max, std::max(prefix, counts.min));
    NodeIds items;
    for (int i = 0; i <= std::min(prefix, counts.max - 1); ++i)
      items.push_back(value(demands.of_item(i)));
    return enclosed("[", list(items, counts), "]");
  }

  /// The items in order, with commas. The last of them is repeated as often as `counts` asks.
  NodeId list(const NodeIds& items, Counts counts) {
    if (counts.min > counts.max) return rules_.nothing();
    if (counts.max == 0) return rules_.text("");
    const int given = static_cast<int>(items.size());
    NodeId rest = rules_.repeat(after_comma(items.back()), std::max(counts.min - given, 0),
                                counts.max == unbounded ? unbounded : counts.max - given);
    for (int i = given - 1; i >= 0; --i) {
      rest = rules_.sequence({i == 0 ? items[i] : after_comma(items[i]), rest});
      if (i >= counts.min) rest = rules_.share(rules_.optional(rest));
    }
    return rest;
  }

  NodeId object(const Demands& demands) {
    const std::vector<std::string_view> keys = demands.keys();
    const Counts counts = demands.counts("minProperties", "maxProperties");
    const auto required = std::count_if(
        keys.begin(), keys.end(), [&](std::string_view key) { return demands.is_required(key); });
    if (counts.max < required) return rules_.nothing();
    // Keys that the model makes up may repeat, so only the first is sure to count.
    if (counts.min > std::max<std::ptrdiff_t>(required, 1))
      schema_.refuse(*demands.all("minProperties")[0],
                     "'minProperties' above 1 cannot be enforced; use 'required'");
    if (keys.empty()) {
      const NodeId member = rules_.sequence(
          {string(Demands(schema_)), rules_.text(": "), value(demands.of_member({}))});
      return enclosed("{", list({member}, counts), "}");
    }
    if (counts.max > required && counts.max < std::ssize(keys))
      schema_.refuse(*demands.all("maxProperties")[0],
                     "'maxProperties' cannot be enforced on optional properties");

    // Built from the back. `first` is the rest of an object that has no member yet.
    NodeId first = counts.min > required ? rules_.nothing() : rules_.text("");
    NodeId later = rules_.text("");
    for (std::size_t i = keys.size(); i > 0; --i) {
      const std::string_view key = keys[i - 1];
      const bool is_required = demands.is_required(key);
      if (!is_required && counts.max == required) continue;
      const NodeId member = rules_.sequence(
          {rules_.text('"' + json_escaped(key) + "\": "), value(demands.of_member(key))});
      // Sharing also keeps a long run of required members from being copied again and again.
      if (!is_required || rules_[later].parts.size() > 16) later = rules_.share(later);
      const NodeId leading = rules_.sequence({member, later});
      first = is_required ? leading : rules_.share(rules_.choice({leading, first}));
      later = is_required ? after_comma(leading) : rules_.choice({after_comma(leading), later});
    }
    return enclosed("{", first, "}");
  }

  NodeId after_comma(NodeId item) { return rules_.sequence({rules_.text(", "), item}); }
  NodeId enclosed(const char* open, NodeId inner, const char* close) {
    return rules_.sequence({rules_.text(open), inner, rules_.text(close)});
  }

  Rules& rules_;
  Schema schema_;
  std::map<std::vector<const void*>, NodeId> values_;
  std::map<std::string, NodeId> scalars_;
  std::map<NodeId, const Json*> places_;
  std::deque<std::pair<NodeId, Demands>> undefined_;
};

}  // namespace

NodeId read_json_schema(Rules& rules, std::string_view schema) {
  return SchemaReader(rules, schema).read();
}

}  // namespace gpt2::grammar
