#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reference/model_files.hpp"
#include "reference/operations.hpp"

namespace gpt2::test {

/// GPT-2 in double, with no cache and no tuning: the library's results are tested against it.
class Reference {
 public:
  explicit Reference(const std::filesystem::path& folder);

  /// For each token, the logits of the one that follows it.
  std::vector<std::vector<float>> logits(const std::vector<int>& tokens) const;
  /// As transformers gives them: the embedding, then each layer's output, the last after the final
  /// norm. Each is [tokens x width].
  std::vector<reference::Values> hidden_states(const std::vector<int>& tokens) const;

 private:
  using Values = reference::Values;

  Values embed(const std::vector<int>& tokens) const;
  Values attention(const Values& x, int layer) const;
  Values feed_forward(const Values& x, int layer) const;
  Values head(const Values& x) const;

  Values layer_norm(const Values& x, const std::string& name) const;
  Values linear(const Values& x, const std::string& name) const;

  reference::Config config_;
  reference::Tensors tensors_;
};

/// In bits, of the distribution that the logits give.
double entropy_of(const std::vector<float>& logits);

}  // namespace gpt2::test
