// A checkpoint's config and vocabulary, found where the tool that wrote it leaves them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"

namespace gpt2::formats {

/// nanoGPT's default: GPT-2's size, rounded up to a multiple of 64.
inline constexpr int padded_gpt2_vocabulary = 50304;

constexpr bool is_gpt2_vocabulary(int size) {
  return size == 50257 || size == padded_gpt2_vocabulary;
}

class Companions {
 public:
  /// Adds a notice for whatever it assumes, or takes from another folder.
  Companions(std::shared_ptr<const Folder> folder, const StateDict& state_dict,
             std::vector<std::string>& notices)
      : folder_(std::move(folder)), state_dict_(state_dict), notices_(notices) {}

  model::Config config() const;

  /// Fails as `no_vocabulary` if there is none and GPT-2's would fit. If there is none for another
  /// size, returns the checkpoint's folder, so that the tokenizer can name the missing files.
  std::shared_ptr<const Folder> vocabulary() const;

 private:
  struct BaseModel {
    std::shared_ptr<const Folder> folder;
    model::Config config;
  };

  std::vector<BaseModel> base_models() const;
  std::shared_ptr<const Folder> base_vocabulary() const;
  std::shared_ptr<const Folder> dataset() const;

  std::shared_ptr<const Folder> folder_;
  const StateDict& state_dict_;
  std::vector<std::string>& notices_;
};

}  // namespace gpt2::formats
