#include "gpt2/grammar.hpp"

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <regex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "grammar/tiny.hpp"
#include "grammar/walk.hpp"
#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* item_schema = R"({"type": "object", "properties": {
  "name": {"type": "string", "minLength": 1, "maxLength": 6},
  "kind": {"enum": ["weapon", "armor"]},
  "price": {"type": "integer", "minimum": 5, "maximum": 120}}, "required": ["name", "kind", "price"]})";

void check_language(const grammar::Compiled& compiled, const Texts& inside, const Texts& outside) {
  const auto rule = must(compiled);
  for (const std::string& text : inside) {
    INFO(text);
    CHECK(accepts(*rule, tiny().tokenizer, text));
  }
  for (const std::string& text : outside) {
    INFO(text);
    CHECK_FALSE(accepts(*rule, tiny().tokenizer, text));
  }
}

void check_schema(const std::string& schema, const Texts& inside, const Texts& outside) {
  INFO(schema);
  check_language(grammar::from_json_schema(tiny().vocabulary, schema), inside, outside);
}

Texts random_texts(const grammar::Compiled& compiled, unsigned count) {
  Texts texts;
  for (unsigned seed = 0; seed < count; ++seed) {
    if (const auto text = random_text(*must(compiled), tiny().tokenizer, seed))
      texts.push_back(*text);
  }
  REQUIRE(texts.size() > count / 2);
  return texts;
}

/// Accepts the run of tokens that the matcher dictates.
Tokens take_forced(Constraint::Matcher& matcher) {
  Tokens run;
  while (const auto token = matcher.forced()) {
    REQUIRE(matcher.accept(*token));
    run.push_back(*token);
  }
  return run;
}

TEST_CASE("grammar: a pattern allows exactly the texts that std::regex matches") {
  const std::string pattern =
      GENERATE("a|b+c?", "(ab?){2,3}", "(a*b?)*c", "(a+ ?){1,3}", "(a?){2}b{2,}", "^[^a]{1,3}a$",
               R"([\w]{0,2} \S)", "(|a)(b|)", "(?:a|ab)(?:c|bc)", "[a-z]{2,3}[ .]", "a+?.*");
  INFO(pattern);
  const std::regex reference(pattern);
  Texts inside;
  Texts outside;
  Texts texts = {""};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    (std::regex_match(texts[i], reference) ? inside : outside).push_back(texts[i]);
    for (const char next : std::string(texts[i].size() < 4 ? "abc " : ""))
      texts.push_back(texts[i] + next);
  }
  check_language(grammar::from_regex(tiny().vocabulary, pattern), inside, outside);
}

TEST_CASE("grammar: a complete text is valid UTF-8, and counts are of characters") {
  check_language(grammar::from_regex(tiny().vocabulary, ".{2}"), {"é€", "😀a"},
                 {"é", "a\xC3", "a\xC0\x80", "a\xED\xA0\x80", "a\xF4\x90\x80\x80", "a\n"});
  check_language(grammar::from_regex(tiny().vocabulary, "[é-é]|[^\\W]\\D"), {"é", "a-"}, {"a٣"});
  for (const std::string& text :
       random_texts(grammar::from_regex(tiny().vocabulary, "[^ -~]+"), 40))
    CHECK_NOTHROW(nlohmann::json(text).dump());
}

TEST_CASE("grammar: random texts under a schema are JSON that fits it") {
  for (const std::string& text :
       random_texts(grammar::from_json_schema(tiny().vocabulary, item_schema), 40)) {
    INFO(text);
    const auto item = nlohmann::json::parse(text);
    const std::string name = item.at("name");
    const auto length =
        std::count_if(name.begin(), name.end(), [](char c) { return (c & 0xC0) != 0x80; });
    CHECK((item.size() == 3 && length >= 1 && length <= 6));
    CHECK((item.at("kind") == "weapon" || item.at("kind") == "armor"));
    CHECK((item.at("price") >= 5 && item.at("price") <= 120));
  }
  for (const std::string& text :
       random_texts(grammar::from_json_schema(tiny().vocabulary, "{}"), 40))
    CHECK(nlohmann::json::accept(text));
}

TEST_CASE("grammar: numeric bounds allow exactly the numbers between them") {
  const auto [low, high] = GENERATE(std::pair(-121, 7), std::pair(9, 100), std::pair(-30, -19));
  Texts integers[2];
  Texts tenths[2];
  for (int n = -130; n <= 130; ++n) {
    integers[n > low && n <= high ? 0 : 1].push_back(std::to_string(n));
    tenths[n >= low && n < high ? 0 : 1].push_back(nlohmann::json(n / 10.0).dump());
  }
  using nlohmann::json;
  check_schema(json{{"type", "integer"}, {"exclusiveMinimum", low}, {"maximum", high + 0.5}}.dump(),
               integers[0], integers[1]);
  check_schema(json{{"minimum", low / 10.0}, {"exclusiveMaximum", high / 10.0}}.dump(), tenths[0],
               tenths[1]);
}

TEST_CASE("grammar: a number never rounds onto an exclusive bound") {
  check_schema(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})", {"0.999999", "0.000001"},
               {"0", "0.0", "-0", "1e-999", "0.99999999999999999999"});
  check_schema(R"({"minimum": 1e-9, "maximum": 2e-9})", {"0.0000000015"}, {"0", "0.000000003"});
  check_schema(R"({"minimum": -7, "maximum": 12, "multipleOf": 5})", {"-5", "0", "10"},
               {"15", "1"});
}

TEST_CASE("grammar: a string keeps to JSON's escapes, its pattern and its length together") {
  check_schema(R"({"type": "string"})", {R"("")", R"("a\n\"\u00e9é")"},
               {"\"\n\"", "\"\x01\"", R"("\x")", R"("\ud800")", R"("""")"});
  check_schema(R"({"pattern": "^a\"\\\\\\t.$"})", {R"("a\"\\\tb")"}, {R"("a\"\\\t"")"});
  check_schema(R"({"pattern": "b"})", {R"("b")", R"("abc")"}, {R"("ac")"});
  check_schema(R"({"pattern": "^x(éa)+$", "minLength": 4, "maxLength": 8})",
               {R"("xéaéa")", R"("xéaéaéa")"}, {R"("xéa")", R"("xéaéaéaéa")"});
  check_schema(R"({"format": "date"})", {R"("2024-02-29")", R"("1999-12-31")"},
               {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
}

TEST_CASE("grammar: objects and arrays have the members that the schema asks for") {
  check_schema(R"({"properties": {"a": {"const": 1}, "b": {"const": 2}, "c": false},
                   "minProperties": 1})",
               {R"({"a": 1})", R"({"b": 2})", R"({"a": 1, "b": 2})"},
               {"{}", R"({, "b": 2})", R"({"a": 1, "a": 1})", R"({"c": 1})", R"({"a":1})"});
  check_schema(R"({"required": ["k"], "additionalProperties": {"type": "null"}})",
               {R"({"k": null})"}, {"{}", R"({"k": 1})"});
  check_schema(R"({"additionalProperties": {"const": 1}, "maxProperties": 2})",
               {"{}", R"({"x": 1, "y": 1})"}, {R"({"x": 2})", R"({"x": 1, "y": 1, "z": 1})"});
  check_schema(
      R"({"prefixItems": [{"const": 1}], "items": {"const": 2}, "minItems": 2, "maxItems": 3})",
      {"[1, 2]", "[1, 2, 2]"}, {"[]", "[1]", "[2, 2]", "[1, 2, 2, 2]"});
  check_schema(R"({"type": "array", "items": {"$ref": "#"}})", {"[[], [[]]]"}, {"[1]", "[[]"});
}

TEST_CASE("grammar: unique items and optional keys are counted exactly") {
  const int least = GENERATE(0, 1, 2, 3);
  const int most = GENERATE(0, 1, 2, 3, 4);
  if (least > most) return;
  using nlohmann::json;
  Texts arrays[2] = {{}, {"[0, 0]", "[0, 1, 1]"}};
  Texts objects[2];
  for (unsigned chosen = 0; chosen < 16; ++chosen) {
    std::string items;
    std::string members;
    int count = 0;
    for (int n = 0; n < 4; ++n) {
      if ((chosen >> n & 1U) == 0) continue;
      const char* comma = count++ > 0 ? ", " : "";
      items += comma + std::to_string(n);
      members += comma + ('"' + std::to_string(n)) + "\": 1";
    }
    const bool fits = count >= least && count <= most;
    arrays[fits ? 0 : 1].push_back('[' + items + ']');
    objects[fits && (chosen & 4U) != 0 ? 0 : 1].push_back('{' + members + '}');
  }
  json schema = json::parse(R"({"uniqueItems": true,
                                "items": {"anyOf": [{"enum": [0, 1, 1.0]}, {"enum": [2, 3, 0]}]}})");
  schema.update({{"minItems", least}, {"maxItems", most}});
  check_schema(schema.dump(), arrays[0], arrays[1]);
  if (most == 0) return;
  schema =
      json::parse(R"({"properties": {"0": {}, "1": {}, "2": {}, "3": {}}, "required": ["2"]})");
  schema.update({{"minProperties", least}, {"maxProperties", most}});
  check_schema(schema.dump(), objects[0], objects[1]);
}

TEST_CASE("grammar: the tuples, records and number types of other schema writers are enforced") {
  check_schema(R"({"items": [{"const": 1}, {"const": 2}], "minItems": 2})", {"[1, 2]"},
               {"[1]", "[2, 1]"});
  check_schema(R"({"items": [{"const": 1}], "additionalItems": {"const": 2}})", {"[1, 2, 2]"},
               {"[1, 1]"});
  check_schema(R"({"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"const": 1}})",
               {"{}", R"({"b": 1})", R"({"a": 1, "b": 1})"},
               {R"({"a": 1, "a": 1})", R"({"c": 1})"});
  check_schema(R"({"propertyNames": {"pattern": "^[a-c]+$"}})", {R"({"cab": 1})"}, {R"({"d": 1})"});
  check_schema(R"({"propertyNames": {"const": "a"}, "properties": {"a": {}, "b": {}}})",
               {R"({"a": 1})"}, {R"({"b": 1})"});
  check_schema(R"({"prefixItems": [{"type": "integer", "format": "uint8"}, {"type": "integer"}]})",
               {"[255, 256]", "[0, -1]"}, {"[256]", "[-1]"});
}

TEST_CASE("grammar: a branch of oneOf leaves out a key that another branch requires") {
  check_schema(R"({"properties": {"hurt": {"const": 1}, "heal": {"const": 2}},
                   "oneOf": [{"required": ["hurt"]}, {"required": ["heal"]}]})",
               {R"({"hurt": 1})", R"({"heal": 2})"}, {"{}", R"({"hurt": 1, "heal": 2})", "1"});
}

TEST_CASE("grammar: the siblings of $ref, allOf, anyOf, oneOf and enum all hold") {
  check_schema(R"({"$ref": "#/$defs/a~1b", "maximum": 5, "$defs": {"a/b": {"minimum": 3}}})",
               {"3", "5"}, {"2", "6"});
  check_schema(R"({"type": "integer", "anyOf": [{"maximum": 1}, {"minimum": 9}]})", {"1", "9"},
               {"5", "0.5", "null"});
  check_schema(R"({"enum": ["a", "éé", 1, null], "type": ["string", "null"], "minLength": 2})",
               {R"("éé")", "null"}, {R"("a")", "1"});
  check_schema(R"({"allOf": [{"properties": {"a": {}}, "additionalProperties": false},
                             {"properties": {"a": {"const": 1}, "b": {}}}]})",
               {R"({"a": 1})"}, {R"({"a": 2})", R"({"a": 1, "b": 1})"});
  // Without its tag, an object would fit both.
  check_schema(R"({"type": "object", "oneOf": [{"properties": {"t": {"const": 1}}},
                                               {"properties": {"t": {"const": 2}}}]})",
               {R"({"t": 1})", R"({"t": 2})"}, {"{}"});
}

TEST_CASE("grammar: GBNF has recursion, classes, counts and comments") {
  check_language(grammar::from_gbnf(tiny().vocabulary, R"gbnf(
    root ::= sum  # A comment.
    sum ::= term (" " [-+] " " term){0, 2}
    term ::= [1-9] digit* | "(" sum ")" |
             "\u00e9" [^a-z\n] | endless
    digit ::= [0-9]
    endless ::= "x" endless)gbnf"),
                 {"1", "(10 + éA) - 3"}, {"", "01", "(1", "éa", "1 + 1 + 1 + 1", "x"});
}

TEST_CASE("grammar: a special token is never allowed, though its spelling is") {
  TokenizerFolder folder;
  folder.with_abc().with("added_tokens.json", R"({"cab": 8})");
  folder.with("special_tokens_map.json", R"({"additional_special_tokens": ["cab"]})");
  const Tokenizer tokenizer = folder.open();
  CHECK(allowed_tokens(*must(grammar::from_regex(tokenizer, ".*"))->start(), tokenizer) ==
        Tokens{0, 1, 2, 3, 4, 5, 6});
  const auto matcher = must(grammar::from_regex(tokenizer, "cab"))->start();
  CHECK_FALSE(matcher->accept(8));
  CHECK_FALSE(matcher->accept(-1));
  CHECK(take_forced(*matcher) == Tokens{2, 4});
  CHECK(matcher->is_complete());
}

TEST_CASE("grammar: no way leads to a character that the vocabulary lacks") {
  const Tokenizer tokenizer = TokenizerFolder().with_abc().open();
  const auto rule = must(grammar::from_regex(tokenizer, "a[x-z]|[bd]|c[ac]"));
  CHECK(allowed_tokens(*rule->start(), tokenizer) == Tokens{1, 2});
  CHECK_THAT(grammar::from_regex(tokenizer, "ax").error().message,
             Catch::Matchers::ContainsSubstring("vocabulary lacks"));
  CHECK(rule->suits(TokenizerFolder().with_abc().open()));
  CHECK_FALSE(rule->suits(tiny().tokenizer));
}

TEST_CASE("grammar: a last token that could grow is left to the model") {
  const Tokenizer tokenizer = TokenizerFolder().with_abc().open();
  CHECK(take_forced(*must(grammar::from_regex(tokenizer, "cab[ac]"))->start()) == Tokens{2});
  CHECK(take_forced(*must(grammar::from_regex(tokenizer, "abc[ac]"))->start()) == Tokens{5});
  CHECK(take_forced(*must(grammar::from_regex(tokenizer, "c?"))->start()).empty());
}

TEST_CASE("grammar: forced tokens spell the text with SentencePiece too") {
  need_sentencepiece();
  TokenizerFolder folder;
  folder.with("spiece.model", read_file(GPT2_SOURCE_DIR "/tests/text/fixtures/unigram.model"));
  const Tokenizer tokenizer = folder.open();
  const std::string text = GENERATE("the sea and the land", " the sea and");
  const auto rule = must(grammar::from_regex(tokenizer, text));
  CHECK(rule->start()->forced());
  CHECK(random_text(*rule, tokenizer, 1) == text);
  for (const Token token :
       allowed_tokens(*must(grammar::from_regex(tokenizer, ".*"))->start(), tokenizer))
    CHECK((tokenizer.bytes(token) != "<unk>" && tokenizer.bytes(token) != "<s>"));
}

TEST_CASE("grammar: keys are forced in GPT-2's own tokens", "[real]") {
  const Tokenizer tokenizer = open_tokenizer(real_model("gpt2"));
  const auto matcher = must(grammar::from_json_schema(tokenizer, item_schema))->start();
  CHECK(take_forced(*matcher) == encode(tokenizer, R"({"name":)"));
  for (const Token token : encode(tokenizer, R"( "Axe",)")) REQUIRE(matcher->accept(token));
  CHECK(take_forced(*matcher) == encode(tokenizer, R"( "kind":)"));
  for (const Token token : encode(tokenizer, R"( "weapon)")) REQUIRE(matcher->accept(token));
  CHECK(take_forced(*matcher) == encode(tokenizer, R"(", "price":)"));
}

TEST_CASE("grammar: an engine's text fits, resumes at any token, and says when it is cut off") {
  Engine engine = open(tiny().model.path());
  Request request = {.prompt = "An item", .max_tokens = 200, .seed = GENERATE(1U, 2U)};
  request.constraint = must(grammar::from_json_schema(engine.tokenizer(), item_schema));
  const Completion whole = generate(engine, request);
  CHECK(whole.last.finish == Finish::stop);
  CHECK(nlohmann::json::parse(whole.text).at("price") >= 5);
  for (auto cut = whole.tokens.begin(); cut < whole.tokens.end() - 5; cut += 5) {
    request.resume.assign(whole.tokens.begin(), cut);
    CHECK(generate(engine, request).tokens == Tokens(cut, whole.tokens.end()));
  }
  request.resume.clear();
  request.max_tokens = 3;
  CHECK(generate(engine, request).last.finish == Finish::length);
}

TEST_CASE("grammar: threads share one grammar, which outlives its vocabulary") {
  const auto rule = must(grammar::from_json_schema(tiny().tokenizer, item_schema));
  CHECK(rule->memory_bytes() > 0);
  std::optional<std::string> there;
  std::thread other([&] { there = random_text(*rule, tiny().tokenizer, 1); });
  const auto here = random_text(*rule, tiny().tokenizer, 1);
  other.join();
  CHECK((here && here == there));
}

}  // namespace
}  // namespace gpt2::test
