// usage: walk_grammars MODEL. Answers each JSON line of stdin with one on stdout, for validate.py.
//   in:  {"regex" or "json_schema" or "gbnf": text, "walks": N, "max_tokens": N, "probes": [text,
//   ...]} out: {"refusal": message}, or {"texts": [random complete text, ...], "accepted": [bool,
//   ...]}
#include <ctime>
#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "gpt2/grammar.hpp"
#include "grammar/walk.hpp"

namespace {

using nlohmann::json;

json answer(const gpt2::Tokenizer& tokenizer, const gpt2::grammar::Vocabulary& vocabulary,
            const json& question) {
  using namespace gpt2::grammar;
  const auto source = [&](const char* key) { return question[key].get<std::string>(); };
  const std::clock_t start = std::clock();
  const Compiled grammar = question.contains("regex") ? from_regex(vocabulary, source("regex"))
                           : question.contains("gbnf")
                               ? from_gbnf(vocabulary, source("gbnf"))
                               : from_json_schema(vocabulary, source("json_schema"));
  json reply = {{"seconds", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC}};
  if (!grammar) {
    reply[grammar.error().code == gpt2::ErrorCode::invalid_input ? "refusal" : "fault"] =
        grammar.error().message;
    return reply;
  }
  reply["bytes"] = (*grammar)->memory_bytes();
  reply["texts"] = reply["accepted"] = json::array();
  for (unsigned seed = 0; seed < question.value("walks", 0U); ++seed) {
    if (const auto text =
            gpt2::test::random_text(**grammar, tokenizer, seed, question.value("max_tokens", 400)))
      reply["texts"].push_back(*text);
  }
  for (const json& probe : question.value("probes", json::array()))
    reply["accepted"].push_back(
        gpt2::test::accepts(**grammar, tokenizer, probe.get<std::string>()));
  return reply;
}

}  // namespace

int main(int argc, char** argv) {
  const auto tokenizer = gpt2::Tokenizer::open(argc == 2 ? argv[1] : "");
  const auto vocabulary =
      tokenizer ? gpt2::grammar::Vocabulary::prepare(*tokenizer) : tokenizer.error();
  if (!vocabulary) {
    std::cerr << "usage: walk_grammars MODEL: " << vocabulary.error().message << '\n';
    return 2;
  }
  for (std::string line; std::getline(std::cin, line);) {
    try {
      // `dump` throws for a text that is not UTF-8.
      std::cout << answer(*tokenizer, *vocabulary, json::parse(line)).dump() << std::endl;
    } catch (const std::exception& exception) {
      const json fault = {{"fault", exception.what()}};
      std::cout << fault.dump(-1, ' ', false, json::error_handler_t::replace) << std::endl;
    }
  }
}
