#include "gpt2/grammar.hpp"

#include <xgrammar/xgrammar.h>

#include <climits>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "grammar/allowance.hpp"
#include "grammar/lowering.hpp"
#include "grammar/notations.hpp"
#include "grammar/token_table.hpp"

namespace gpt2::grammar {
namespace {

constexpr long long max_steps_for_a_token = 100'000'000;

class TokenMatcher final : public Constraint::Matcher {
 public:
  TokenMatcher(std::shared_ptr<const TokenTable> table, const xgrammar::CompiledGrammar& compiled)
      : table_(std::move(table)), matcher_(compiled) {
    look_ahead(-1);
  }

  void allow(std::span<std::uint32_t> mask) override {
    const int tokens = table_->tokenizer.size();
    std::int64_t words = (tokens + 31) / 32;
    if (std::ssize(mask) < words) throw std::length_error("the mask lacks a bit for some tokens");
    DLTensor tensor = {mask.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &words, nullptr, 0};
    steps_left = max_steps_for_a_token;
    matcher_.FillNextTokenBitmask(&tensor);
    if (tokens % 32 != 0) mask[words - 1] &= (1U << tokens % 32) - 1;
  }

  std::optional<Token> forced() override {
    if (next_ == forced_.size()) return {};
    return forced_[next_];
  }

  bool accept(Token token) override {
    steps_left = max_steps_for_a_token;
    if (table_->spelling(token).empty() || !matcher_.AcceptToken(token)) return false;
    const bool was_forced = forced() == token;
    if (was_forced && ++next_ < forced_.size()) return true;
    look_ahead(token);
    return true;
  }

  bool is_complete() override { return is_complete_; }

 private:
  // Only `accept` changes the state, so every answer depends on the accepted tokens alone.
  void look_ahead(Token last) {
    is_complete_ = matcher_.AcceptString(std::string(1, end_mark));
    if (is_complete_) matcher_.Rollback();
    std::string text = matcher_.FindJumpForwardString();
    const bool reaches_end = text.ends_with(end_mark);
    if (reaches_end) text.pop_back();
    forced_ = text.empty() ? std::vector<Token>() : table_->split(text, last, !reaches_end);
    next_ = 0;
  }

  std::shared_ptr<const TokenTable> table_;
  xgrammar::GrammarMatcher matcher_;
  std::vector<Token> forced_;
  std::size_t next_ = 0;
  bool is_complete_ = false;
};

class CompiledRules final : public Grammar {
 public:
  CompiledRules(std::shared_ptr<const TokenTable> table, xgrammar::CompiledGrammar compiled)
      : table_(std::move(table)),
        compiled_(std::move(compiled)),
        memory_bytes_(compiled_.MemorySizeBytes()) {}

  bool suits(const Tokenizer& tokenizer) const override {
    const Tokenizer& own = table_->tokenizer;
    if (tokenizer.size() != own.size()) return false;
    for (Token token = 0; token < own.size(); ++token) {
      const std::string_view bytes = own.bytes(token);
      if (tokenizer.bytes(token) != bytes) return false;
      // Copies of one tokenizer share their memory, so the rest need not be compared.
      if (!bytes.empty() && tokenizer.bytes(token).data() == bytes.data()) break;
    }
    return true;
  }

  std::unique_ptr<Matcher> start() const override {
    steps_left = max_steps_for_a_token;
    return std::make_unique<TokenMatcher>(table_, compiled_);
  }

  std::size_t memory_bytes() const noexcept override { return memory_bytes_; }

 private:
  std::shared_ptr<const TokenTable> table_;
  xgrammar::CompiledGrammar compiled_;
  std::size_t memory_bytes_;
};

/// What `work` gives, or its exception as a value.
template <class T, class Work>
Result<T> without_throwing(Work work) noexcept {
  try {
    try {
      return work();
    } catch (const Error& error) {
      return error;
    } catch (const Refusal& refusal) {
      return Error{ErrorCode::invalid_input, refusal.what()};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& exception) {
      return Error{ErrorCode::internal, exception.what()};
    }
  } catch (...) {
    return Error{ErrorCode::out_of_memory, "out of memory"};  // Short enough to need no heap.
  }
}

std::shared_ptr<const Grammar> compile(Reader read, const std::shared_ptr<const TokenTable>& table,
                                       std::string_view source) {
  if (!table) throw Refusal("the vocabulary is empty; make one with Vocabulary::prepare");
  Rules rules;
  const NodeId root = read_rules(read, rules, source, table->alphabet);
  return std::make_shared<CompiledRules>(table, compile_masks(std::move(rules), root, table->info));
}

Compiled compile(Reader read, const Vocabulary& vocabulary, std::string_view source) noexcept {
  return without_throwing<std::shared_ptr<const Grammar>>(
      [&] { return compile(read, TokenTable::of(vocabulary), source); });
}

Compiled compile(Reader read, const Tokenizer& tokenizer, std::string_view source) noexcept {
  return without_throwing<std::shared_ptr<const Grammar>>([&] {
    return compile(read, TokenTable::of(value_of(Vocabulary::prepare(tokenizer))), source);
  });
}

}  // namespace

Result<Vocabulary> Vocabulary::prepare(const Tokenizer& tokenizer) noexcept {
  return without_throwing<Vocabulary>([&] {
    if (tokenizer.size() == 0) throw Refusal("the tokenizer is not open");
    steps_left = LLONG_MAX;
    return Vocabulary(std::make_shared<const TokenTable>(tokenizer));
  });
}

std::size_t Vocabulary::memory_bytes() const noexcept {
  return table_ ? TokenTable::of(*this)->memory_bytes() : 0;
}

Compiled from_regex(const Vocabulary& vocabulary, std::string_view pattern) noexcept {
  return compile(read_regex, vocabulary, pattern);
}
Compiled from_json_schema(const Vocabulary& vocabulary, std::string_view schema) noexcept {
  return compile(read_json_schema, vocabulary, schema);
}
Compiled from_gbnf(const Vocabulary& vocabulary, std::string_view rules) noexcept {
  return compile(read_gbnf, vocabulary, rules);
}

Compiled from_regex(const Tokenizer& tokenizer, std::string_view pattern) noexcept {
  return compile(read_regex, tokenizer, pattern);
}
Compiled from_json_schema(const Tokenizer& tokenizer, std::string_view schema) noexcept {
  return compile(read_json_schema, tokenizer, schema);
}
Compiled from_gbnf(const Tokenizer& tokenizer, std::string_view rules) noexcept {
  return compile(read_gbnf, tokenizer, rules);
}

}  // namespace gpt2::grammar
