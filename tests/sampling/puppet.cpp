#include "sampling/puppet.hpp"

#include <algorithm>
#include <limits>
#include <sstream>

#include "support/test.hpp"

namespace gpt2::test {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

}  // namespace

Puppet::Puppet(const Options& options)
    : folder({.vocabulary = end_of_text + 1}), engine(open(folder.path(), options)) {
  for (Token id = 0; id <= end_of_text; ++id) {
    pieces_.push_back(*engine.tokenizer().decode({&id, 1}));
  }
}

Token Puppet::token(std::string_view piece) const {
  const auto found = std::ranges::find(pieces_, piece);
  if (found == pieces_.end()) FAIL("no token spells '" << piece << "'");
  return static_cast<Token>(found - pieces_.begin());
}

Completion Puppet::say(std::string_view script, Request request) {
  std::vector<std::vector<Token>> steps;
  for (const std::string& step : split(script, '|')) {
    steps.emplace_back();
    for (const std::string& piece : split(step, '/')) steps.back().push_back(token(piece));
  }
  steps.push_back({end_of_text});

  std::size_t step = 0;
  request.temperature = 0;
  request.on_logits = [&](std::span<const Token>, std::span<float> logits) {
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    float logit = 0;
    for (const Token id : steps.at(step++)) logits[id] = logit--;
  };
  return generate(engine, std::move(request));
}

std::vector<Completion> Puppet::samples(Request request) {
  const Result<RequestId> id = engine.submit(std::move(request));
  REQUIRE(id);
  std::vector<Completion> all;
  for (const auto& [key, completion] : drain(engine)) all.push_back(completion);
  return all;
}

}  // namespace gpt2::test
