// From a JSON Schema to rules. XGrammar has a converter too, but it passes over keywords and
// combinations that it cannot enforce, and a text must never break its schema.
#include <algorithm>
#include <cmath>
#include <deque>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "grammar/keywords.hpp"
#include "grammar/notations.hpp"
#include "grammar/scalars.hpp"

namespace gpt2::grammar {
namespace {

/// For `uniqueItems` and `propertyNames`. Each value takes a rule for each count of those before
/// it.
constexpr int max_distinct_values = 200;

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
  using Constants = std::vector<const Json*>;

  /// A part of an object or an array that comes at most once.
  struct Entry {
    NodeId node;
    bool is_required = false;
  };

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
    const Bounds bounds = demands.intended_bounds();
    for (const Json* step : demands.all("multipleOf")) {
      if (is_integer && step->number == 1) continue;
      return multiple(demands, bounds, *step);
    }
    return shared(is_integer ? "integer" : "number", demands,
                  {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "format"},
                  [&] { return (is_integer ? json_integer : json_number)(rules_, bounds); });
  }

  NodeId multiple(const Demands& demands, const Bounds& bounds, const Json& step) {
    const bool is_whole =
        step.number >= 1 && step.number < 1e15 && step.number == std::floor(step.number);
    if (is_whole && demands.all("multipleOf").size() == 1) {
      if (step.number == 1) return json_integer(rules_, bounds);
      const auto size = static_cast<long long>(step.number);
      if (const auto listed = json_multiple(rules_, bounds, size, 1000)) return *listed;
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

  /// The values that fit, each once, if the schema lists them all.
  std::optional<Constants> distinct_values(const Demands& demands) {
    Constants values;
    for (std::vector<Demands> left = {demands}; !left.empty();) {
      const Demands next = std::move(left.back());
      left.pop_back();
      if (next.has_branches()) {
        const std::vector<Demands> branches = next.branches();
        left.insert(left.end(), branches.rbegin(), branches.rend());
        continue;
      }
      const auto constants = next.constants();
      if (!constants) return {};
      for (const Json* constant : *constants) {
        schema_.spend(values.size() * (1 + constant->print().size() / 8));
        const auto is_same = [&](const Json* other) { return constant->equals(*other); };
        if (std::none_of(values.begin(), values.end(), is_same)) values.push_back(constant);
        if (std::ssize(values) <= max_distinct_values) continue;
        schema_.refuse(next.place(), "the limit is " + std::to_string(max_distinct_values) +
                                         " values under 'uniqueItems' or 'propertyNames'");
      }
    }
    return values;
  }

  NodeId array(const Demands& demands) {
    Counts counts = demands.counts("minItems", "maxItems");
    const auto [prefix, speaks_of_more] = demands.tuple();
    // A tuple ends with its last item, unless the schema speaks of more.
    if (prefix > 0 && !speaks_of_more)
      counts.max = std::min(counts.max, std::max(prefix, counts.min));
    for (const Json* unique : demands.all("uniqueItems")) {
      if (unique->text != "true" || counts.max <= 1) continue;
      const auto values = prefix == 0 ? distinct_values(demands.of_item(0)) : std::nullopt;
      if (!values) {
        schema_.refuse(
            *unique, "'uniqueItems' needs an 'enum' of items; or remove repeats after generating");
      }
      std::vector<Entry> entries;
      for (const Json* each : *values) entries.push_back({rules_.text(each->print())});
      return enclosed("[", selection(entries, counts), "]");
    }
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
    std::vector<std::string_view> keys = demands.keys();
    const Counts counts = demands.counts("minProperties", "maxProperties");
    const Demands names = demands.of_keys();
    const std::optional<Constants> listed = distinct_values(names);
    if (!listed && keys.empty()) return dictionary(demands, names, counts);
    for (const Json* keyword : demands.all("propertyNames")) {
      if (listed || (!names.has_branches() && key(names) == key(Demands(schema_)))) break;
      schema_.refuse(*keyword,
                     "beside named keys, 'propertyNames' can be enforced only as an 'enum'");
    }
    std::vector<std::string_view> allowed;
    for (const Json* name : listed.value_or(Constants())) {
      if (name->kind == Json::Kind::string) allowed.push_back(name->text);
    }
    if (keys.empty()) keys = allowed;
    if (counts.min > std::ssize(keys)) refuse_min_properties(demands);

    std::vector<Entry> members;
    for (const std::string_view name : keys) {
      const bool is_allowed = !demands.is_omitted(name) &&
                              (!listed || std::count(allowed.begin(), allowed.end(), name) > 0);
      if (!is_allowed && demands.is_required(name)) return rules_.nothing();
      if (!is_allowed) continue;
      const NodeId member = rules_.sequence(
          {rules_.text('"' + json_escaped(name) + "\": "), value(demands.of_member(name))});
      members.push_back({member, demands.is_required(name)});
    }
    return enclosed("{", selection(members, counts), "}");
  }

  /// An object whose keys the model makes up.
  NodeId dictionary(const Demands& demands, const Demands& names, Counts counts) {
    // Those keys may repeat, so only the first is sure to count.
    if (counts.min > 1) refuse_min_properties(demands);
    if (names.has_branches())
      schema_.refuse(names.place(),
                     "in 'propertyNames', branches can be enforced only as constants");
    const NodeId member =
        rules_.sequence({key(names), rules_.text(": "), value(demands.of_member({}))});
    return enclosed("{", list({member}, counts), "}");
  }

  NodeId key(const Demands& names) {
    return (names.allowed_types() & types::string) != 0 ? string(names) : rules_.nothing();
  }

  [[noreturn]] void refuse_min_properties(const Demands& demands) const {
    schema_.refuse(*demands.all("minProperties")[0],
                   "'minProperties' can be enforced only if that many keys are named; add them to "
                   "'properties'");
  }

  /// Some of the entries, in their order and with commas.
  NodeId selection(const std::vector<Entry>& entries, Counts counts) {
    const int size = static_cast<int>(entries.size());
    if (counts.min > size) return rules_.nothing();
    const auto required =
        std::count_if(entries.begin(), entries.end(), [](auto& each) { return each.is_required; });
    if (counts.min <= required) counts.min = 0;
    // `rest[n]` is what may follow once n entries are written. Counting stops at `top`, beyond
    // which either nothing more may come or the count makes no difference.
    const bool is_capped = counts.max < size;
    const int top = is_capped ? counts.max : std::max(counts.min, 1);
    NodeIds rest;
    for (int n = 0; n <= top; ++n)
      rest.push_back(n < counts.min ? rules_.nothing() : rules_.text(""));

    for (int i = size - 1; i >= 0; --i) {
      const auto [entry, is_required] = entries[i];
      // Sharing also keeps a long run of required entries from being copied again and again.
      for (int n = 1; n <= std::min(top, i + 1); ++n) {
        if (!is_required || rules_[rest[n]].parts.size() > 16) rest[n] = rules_.share(rest[n]);
      }
      for (int n = 0; n <= std::min(top, i); ++n) {
        if (n == top && is_capped) {
          if (is_required) rest[n] = rules_.nothing();
          continue;
        }
        const NodeId written =
            rules_.sequence({n == 0 ? entry : after_comma(entry), rest[std::min(n + 1, top)]});
        rest[n] = is_required ? written : rules_.choice({written, rest[n]});
      }
      if (!is_required) rest[0] = rules_.share(rest[0]);
    }
    return rest[0];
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
