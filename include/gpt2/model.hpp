#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "gpt2/options.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2 {

/// Packed weights and a tokenizer, on one device. It is immutable, so any number of engines on any
/// threads can share it. They keep it alive, and so do its copies.
class Model {
 public:
  /// Takes what `Engine::open` does. `Options::memory` bounds the model alone, and `context` is the
  /// longest that its engines can have.
  static Result<Model> open(const std::filesystem::path& model,
                            const Options& options = {}) noexcept;
  static Result<Model> open(std::span<const ModelFile> model, const Options& options = {}) noexcept;

  /// What `open` would take, from the headers alone.
  static Result<Plan> plan(const std::filesystem::path& model,
                           const Options& options = {}) noexcept;
  static Result<Plan> plan(std::span<const ModelFile> model, const Options& options = {}) noexcept;

  /// No model, as is left by a move or a failed `open`. No engine opens on it.
  Model() noexcept = default;

  /// What it holds. It has no KV cache, and no batch size.
  const Plan& plan() const noexcept;
  Tokenizer tokenizer() const noexcept;

 private:
  friend class Engine;
  friend Result<Plan> plan(const Model& model, const Options& options) noexcept;
  explicit Model(std::shared_ptr<const void> model) noexcept : model_(std::move(model)) {}

  std::shared_ptr<const void> model_;  ///< Untyped, to keep inner names out of sight.
};

/// What one more engine on the model would take, without the model's own memory.
Result<Plan> plan(const Model& model, const Options& options = {}) noexcept;

}  // namespace gpt2
