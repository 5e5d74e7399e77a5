#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "gpt2/grammar.hpp"
#include "grammar/tiny.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Compile = grammar::Compiled (*)(const grammar::Vocabulary&, std::string_view) noexcept;

/// Each source is refused with a message that holds the words beside it.
void check_refusals(Compile compile,
                    std::initializer_list<std::pair<std::string, const char*>> cases) {
  for (const auto& [source, words] : cases) {
    INFO(source.substr(0, 200));
    const grammar::Compiled compiled = compile(tiny().vocabulary, source);
    CHECK((!compiled && compiled.error().code == ErrorCode::invalid_input));
    CHECK_THAT(compiled.error().message, Catch::Matchers::ContainsSubstring(words));
  }
}

/// `text` so many times, with each '@' as that copy's number and each '%' as the next one.
std::string numbered(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    for (const char c : text)
      all += c == '@' || c == '%' ? std::to_string(i + (c == '%' ? 1 : 0)) : std::string(1, c);
  }
  return all;
}

TEST_CASE("grammar: a construct that a pattern cannot have is refused with its offset") {
  check_refusals(grammar::from_regex,
                 {{"éa(?=b)", "offset 2 of the pattern: a lookahead"},
                  {"(?<!a)b", "offset 0 of the pattern: a lookbehind"},
                  {"(a)\\1", "offset 3 of the pattern: the backreference"},
                  {"a\\b", "word boundary"},
                  {"\\p{L}", "Unicode property"},
                  {"(?i)a", "flags"},
                  {"a++", "possessive"},
                  {"a^b", "offset 1 of the pattern: an anchor"},
                  {"(a$)b", "anchor"},
                  {"[[:alpha:]]", "POSIX"},
                  {"a(b", "offset 1 of the pattern: this group is never closed"},
                  {"a)", "closes no group"},
                  {"[z-a]", "backwards"},
                  {"a{,3}", "expected a count"},
                  {"a{3,2}", "greater"},
                  {"a**", "nothing to repeat"},
                  {"\\ud800", "surrogate"},
                  {"a\xFF", "offset 1 of the pattern: this is not valid UTF-8"},
                  {"[^\\s\\S]", "no text fits"},
                  {"\\x00", "NUL"}});
}

TEST_CASE("grammar: a keyword that cannot be enforced is refused with its pointer") {
  for (const std::string keyword :
       {"not", "if", "contains", "patternProperties", "dependentRequired", "unevaluatedProperties",
        "$dynamicRef", "nullable", "maxlength"}) {
    check_refusals(grammar::from_json_schema,
                   {{R"({"properties": {"a/b": {")" + keyword + R"(": {}}}})",
                     ("at #/properties/a~1b/" + keyword + " of the schema").c_str()}});
  }
  check_refusals(
      grammar::from_json_schema,
      {{R"({"uniqueItems": true})", "'uniqueItems'"},
       {R"({"multipleOf": 0.5, "minimum": 0, "maximum": 1})", "'multipleOf'"},
       {R"({"type": "integer", "multipleOf": 3})", "'multipleOf'"},
       {R"({"format": "regex"})", "'format' \"regex\""},
       {R"({"format": "date", "pattern": "^1"})", "beside another pattern"},
       {R"({"pattern": "^a+b+$", "maxLength": 5})", "'maxLength'"},
       {R"({"items": {"pattern": "a\\b"}})", "#/items/pattern of the schema: at offset 1"},
       {R"({"enum": ["a"], "pattern": "b"})", "'pattern' cannot be enforced beside 'enum'"},
       {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "'oneOf'"},
       {R"({"minProperties": 2})", "'minProperties'"},
       {R"({"$ref": "other.json"})", "'$ref'"},
       {R"({"anyOf": [{"$ref": "#"}]})", "leads back"},
       {R"({"items": [{}], "prefixItems": [{}]})", "'prefixItems'"},
       {R"({"required": ["a"], "propertyNames": {"pattern": "b"}})", "'propertyNames'"},
       {R"({"oneOf": [{"minProperties": 1}, {"required": ["a"]}]})", "'oneOf'"},
       {R"({"items": {"enum": [1, 1.0]}, "uniqueItems": true, "minItems": 2})", "no value"},
       {R"({"minimum": 1, "exclusiveMinimum": true})", "must be a number"},
       {R"({"type": "text"})", "'type'"},
       {R"({"const": 9007199254740993})", "2^53"},
       {R"({"properties": {"a": {"minimum": 2, "maximum": 1}}, "required": ["a"]})",
        "at #/properties/a of the schema: no value"},
       {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value"},
       {R"({"type": "null", "type": "array"})", "appears twice"},
       {"{\n  \"type\" 1}", "line 2, column 10"},
       {"", "not JSON"},
       {"3", "must be an object"}});
}

TEST_CASE("grammar: a fault in GBNF is refused with its line or its rule") {
  check_refusals(grammar::from_gbnf,
                 {{"root ::= a\n  b\na ::= \"x\"", "line 2, column 3 of the grammar: the rule 'b'"},
                  {"root ::= \"x", "line 1, column 10"},
                  {"root ::= \"x\"\nroot ::= \"y\"", "defined twice"},
                  {"start ::= \"x\"", "no rule named 'root'"},
                  {"root ::= <[5]>", "naming a token"},
                  {"root ::= sum\nsum ::= \"-\"? sum \"+\" | \"1\"", "'sum' is left-recursive"},
                  {"root ::= \"a\" more\nmore ::= \"b\" more", "no text fits the rule 'more'"}});
}

TEST_CASE("grammar: an enormous rule is refused with the limit that it passes") {
  check_refusals(grammar::from_regex, {{std::string(2 << 20, 'a'), "1 MiB"},
                                       {std::string(200'000, 'a'), "100000 characters"},
                                       {std::string(100'000, '('), "32 deep"},
                                       {"a{99999999999}", "at most 10000"},
                                       {"((a{1,100}b){1,100}c){1,100}", "product of the counts"},
                                       {"(abcdefgh){10000}", "65536 bytes"},
                                       {"((.{0,20}){0,20}){0,20}", "3000000 steps"}});
  check_refusals(
      grammar::from_gbnf,
      {{"root ::= r0\n" + numbered("r@ ::= r% r%\n", 40) + "r40 ::= \"a\"", "65536 bytes"},
       {"root ::= r0\n" + numbered("r@ ::= r%\n", 300) + "r300 ::= \"a\"", "256 rules"},
       {numbered("r@ ::= \"a\"\n", 5000), "4096 rules"},
       {"root ::= \"a\"" + std::string(1000, '?'), "128 levels"}});
  check_refusals(grammar::from_json_schema,
                 {{std::string(100'000, '['), "128 levels"},
                  {"{\"enum\": [" + numbered("@, ", 20'000) + "0]}",
                   "at #/enum of the schema: the limit is 10000"},
                  {R"({"minItems": 1e9})", "at most 10000"},
                  {"{\"allOf\": [" +
                       numbered(R"({"anyOf": [{"minimum": @}, {"maximum": -@}]}, )", 30) + "{}]}",
                   "too large"}});
}

TEST_CASE("grammar: a pattern that takes too long to compile is stopped", "[real]") {
  const Tokenizer tokenizer = open_tokenizer(real_model("gpt2"));
  CHECK_THAT(grammar::from_regex(tokenizer, ".{0,300}a.{0,299}b").error().message,
             Catch::Matchers::ContainsSubstring("steps to compile"));
}

TEST_CASE("grammar: an empty vocabulary is refused") {
  CHECK(grammar::from_regex(grammar::Vocabulary(), "a").error().code == ErrorCode::invalid_input);
  CHECK(grammar::from_regex(Tokenizer(), "a").error().code == ErrorCode::invalid_input);
}

}  // namespace
}  // namespace gpt2::test
