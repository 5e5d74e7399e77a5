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

class ShapeMatcher final : public Constraint::Matcher {
 public:
  ShapeMatcher(Tokenizer tokenizer, std::string_view shape)
      : tokenizer_(std::move(tokenizer)), rest_(shape) {}

  void allow(std::span<std::uint32_t> mask) override {
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (after(token)) mask[token / 32] |= 1U << token % 32;
    }
  }
  std::optional<Token> forced() override {
    if (is_complete() || rest_[0] == '?') return {};
    return tokenizer_.encode(rest_.substr(0, 1))->front();
  }
  bool accept(Token token) override {
    const auto rest = after(token);
    rest_ = rest.value_or(rest_);
    return rest.has_value();
  }
  bool is_complete() override { return rest_.empty() || rest_ == "*"; }

 private:
  std::optional<std::string_view> after(Token token) const {
    std::string_view rest = rest_;
    for (const char byte : tokenizer_.bytes(token)) {
      const bool is_letter = byte >= 'a' && byte <= 'z';
      if (rest == "*" && (is_letter || byte == '\n')) continue;
      if (rest.empty() || rest == "*" || (rest[0] == '?' ? !is_letter : rest[0] != byte)) return {};
      rest.remove_prefix(1);
    }
    return rest;
  }

  Tokenizer tokenizer_;
  std::string_view rest_;
};

class Shape final : public Constraint {
 public:
  Shape(Tokenizer tokenizer, std::string shape)
      : tokenizer_(std::move(tokenizer)), shape_(std::move(shape)) {}
  bool suits(const Tokenizer& tokenizer) const override {
    return tokenizer.size() == tokenizer_.size();
  }
  std::unique_ptr<Matcher> start() const override {
    return std::make_unique<ShapeMatcher>(tokenizer_, shape_);
  }

 private:
  Tokenizer tokenizer_;
  std::string shape_;
};

}  // namespace

std::shared_ptr<const Constraint> shaped(const Tokenizer& tokenizer, std::string shape) {
  return std::make_shared<Shape>(tokenizer, std::move(shape));
}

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
