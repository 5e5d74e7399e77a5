// The readers of the three notations. Each adds to `rules`, gives the root, and throws a Refusal.
#pragma once

#include <string>
#include <string_view>

#include "grammar/rules.hpp"

namespace gpt2::grammar {

NodeId read_regex(Rules& rules, std::string_view pattern);
NodeId read_gbnf(Rules& rules, std::string_view source);
NodeId read_json_schema(Rules& rules, std::string_view schema);

/// As JSON Schema reads a pattern: it may match anywhere in the text, unless it has anchors.
NodeId read_regex_for_search(Rules& rules, std::string_view pattern);

using Reader = NodeId (*)(Rules&, std::string_view);

/// Reads a source, and prunes it to the texts that `alphabet` can spell. Refuses it if none is
/// left.
inline NodeId read_rules(Reader read, Rules& rules, std::string_view source,
                         const Characters& alphabet) {
  if (source.size() > max_source_bytes)
    throw Refusal("the grammar is too large: the limit is 1 MiB of source");
  const NodeId root = read(rules, source);
  if (const auto dead = rules.prune(root, Characters::all())) {
    const bool is_named = rules[*dead].kind == Node::Kind::rule;
    throw Refusal("no text fits " + (is_named ? "the rule '" + rules[*dead].text + "'" : "this"));
  }
  if (rules.prune(root, alphabet))
    throw Refusal("every text that fits needs NUL, or a character that this vocabulary lacks");
  return root;
}

}  // namespace gpt2::grammar
