// A checkpoint is a source of named tensors. Opening one reads headers, and no weights.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/files/source.hpp"
#include "formats/weights/tensor.hpp"

namespace gpt2::formats {

/// The 1558M model has 628.
inline constexpr std::size_t max_tensors = 4096;
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr std::size_t max_rank = 8;
inline constexpr std::size_t max_shards = 128;

/// Whose habits say where the config and the vocabulary are.
enum class Origin { hugging_face, tensorflow, nanogpt };

/// For names and shapes, TensorFlow's data files may be absent. Then no tensor can be read.
enum class Need { shapes, data };

struct StateDict {
  /// Fails beyond the limits.
  void add(Tensor tensor);
  /// Opens a file that must be there, and keeps it open.
  const Source& open_part(const Folder& folder, const std::string& file);
  /// Notes what a reader held for a while.
  void held(std::uint64_t bytes);

  /// By `Tensor::short_name`. Null if there is none.
  const Tensor* find(std::string_view short_name) const;

  bool has_checksums() const;
  /// Reads every tensor that has a checksum, and fails on a wrong one. `progress` gets the share
  /// done, and may throw.
  void verify(const std::function<void(double)>& progress) const;

  /// The most that it holds, from the opening to the end of `verify`.
  std::uint64_t memory_bytes() const;

  std::string name;         ///< What a message should call it.
  std::string notice = {};  ///< Which of several was taken, and why.
  Origin origin = Origin::hugging_face;
  bool quantized = false;  ///< It is a converted file, with its matrices at int8.
  std::vector<std::unique_ptr<Source>> sources = {};
  std::vector<Tensor> tensors = {};

  /// nanoGPT's alone: the sizes in its `model_args`, and the name of what it was trained on.
  std::vector<std::pair<std::string, std::int64_t>> settings = {};
  std::string dataset = {};

  std::uint64_t reader_bytes = 0;
};

StateDict open_state_dict(const Location& location, Need need = Need::data);

}  // namespace gpt2::formats
