#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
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
  /// False leaves out the tokens that some tokenizers put around a whole text, such as [CLS].
  bool whole_text = true;
};

/// Text to tokens and back. Copies share one vocabulary, and any thread may use them.
class Tokenizer {
 public:
  /// Reads a model's tokenizer, given its folder, one of its files, or the tokenizer's own file
  /// under any name. Needs no weights.
  static Result<Tokenizer> open(const std::filesystem::path& path) noexcept;
  static Result<Tokenizer> open(std::span<const ModelFile> model) noexcept;
  /// For a LoRA adapter, which may take its vocabulary from its base: see `Options::base`.
  static Result<Tokenizer> open(const std::filesystem::path& path,
                                const std::filesystem::path& base) noexcept;

  /// Has no tokens, as is left by a move or a failed `open`.
  Tokenizer() noexcept = default;

  /// Takes any bytes, UTF-8 or not.
  Result<std::vector<Token>> encode(std::string_view text,
                                    EncodeOptions options = {}) const noexcept;

  /// The bytes that the tokens stand for, as the start of a text.
  Result<std::string> decode(std::span<const Token> tokens) const noexcept;

  /// What one token usually adds in the middle of a text. Empty if it has no text, or is out of
  /// range.
  std::string_view bytes(Token token) const noexcept;

  /// One more than the highest token.
  int size() const noexcept;
  /// What a text without a prompt follows.
  std::optional<Token> start_token() const noexcept;
  /// Any of these ends a generated text.
  std::span<const Token> end_tokens() const noexcept;

 private:
  friend class Engine;
  friend class Model;
  explicit Tokenizer(std::shared_ptr<const void> language) : language_(std::move(language)) {}

  std::shared_ptr<const void> language_;  ///< Untyped, to keep inner names out of sight.
};

}  // namespace gpt2
