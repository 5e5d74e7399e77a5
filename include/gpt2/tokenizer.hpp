#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/model_file.hpp"
#include "gpt2/result.hpp"

namespace gpt2 {

using Token = std::int32_t;

struct EncodeOptions {
  bool special_tokens = true;  ///< False reads `<|endoftext|>` as plain text.
};

/// Text to tokens and back. Copies share one vocabulary, and any thread may use them.
class Tokenizer {
 public:
  /// Reads the vocabulary of a model, given its folder or a file in it. Needs no weights.
  static Result<Tokenizer> open(const std::filesystem::path& path) noexcept;
  static Result<Tokenizer> open(std::span<const ModelFile> model) noexcept;

  /// Takes any bytes, UTF-8 or not.
  Result<std::vector<Token>> encode(std::string_view text,
                                    EncodeOptions options = {}) const noexcept;

  /// The exact bytes that the tokens stand for, as the start of a text.
  Result<std::string> decode(std::span<const Token> tokens) const noexcept;

  /// One more than the highest token.
  int size() const noexcept;

 private:
  friend class Engine;
  explicit Tokenizer(std::shared_ptr<const void> codec) : codec_(std::move(codec)) {}

  std::shared_ptr<const void> codec_;  ///< Untyped, to keep inner names out of the host's way.
};

}  // namespace gpt2
