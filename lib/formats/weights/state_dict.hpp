// A checkpoint's tensors by name. Opening one reads headers, and no weights.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/encodings/json.hpp"
#include "formats/files/source.hpp"
#include "formats/weights/tensor.hpp"

namespace gpt2::formats {

/// The 1558M model has 628 tensors.
inline constexpr std::size_t max_tensors = 4096;
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr std::size_t max_rank = 8;
inline constexpr std::size_t max_shards = 128;

/// The tool that wrote the checkpoint, which decides where the config and the vocabulary are.
enum class Origin { hugging_face, tensorflow, nanogpt };

/// For names and shapes, TensorFlow's data files may be absent. Then no tensor can be read.
enum class Need { shapes, data };

/// A checksum that a file carries for some of its bytes.
struct Checksum {
  const Source* source = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;   ///< CRC-32C in a TensorFlow checkpoint, and else zip's CRC-32.
  std::size_t tensor = 0;  ///< The index of a tensor that lies in those bytes.
};

/// A setting that nanoGPT saves inside the checkpoint.
struct ModelArgument {
  std::string key;
  json::Value value;  ///< A string's text is not kept.
};

struct StateDict {
  /// Fails beyond the limits.
  void add(Tensor tensor);
  /// Opens a file that must be there, and keeps it open.
  const Source& open_part(const Folder& folder, const std::string& file);
  /// Records memory that a reader held for a while.
  void held(std::uint64_t bytes);

  /// Prepares `find`, once the tensors have their keys. Fails if two have the same key.
  void index();
  /// By `Tensor::key`. Null if there is none.
  const Tensor* find(std::string_view key) const;
  /// The same, and marks the tensor as used.
  const Tensor* use(std::string_view key);

  std::uint64_t checked_bytes() const;
  /// Fails on a wrong checksum. `progress` gets the share done, and may throw.
  void verify(const std::function<void(double)>& progress) const;

  /// The most that it holds, from the opening to the end of `verify`.
  std::uint64_t memory_bytes() const;

  std::string name;                       ///< What a message should call it.
  std::vector<std::string> notices = {};  ///< What was chosen, where there was a choice.
  Origin origin = Origin::hugging_face;
  bool converted = false;       ///< Such a file checks its own checksums.
  bool quantized = false;       ///< It is a converted file, with its matrices at int8.
  bool int8_in_blocks = false;  ///< As in all but version 1 of that format.
  std::vector<std::unique_ptr<Source>> sources = {};
  std::vector<Tensor> tensors = {};
  std::vector<std::uint32_t> by_key = {};  ///< Indices of the tensors that have keys, sorted.
  std::vector<Checksum> checksums = {};

  /// These three are for nanoGPT and build-nanogpt.
  std::vector<ModelArgument> arguments = {};
  bool tanh_gelu = false;
  std::string dataset = {};

  std::uint64_t reader_bytes = 0;
};

StateDict open_state_dict(const Location& location, Need need = Need::data);

}  // namespace gpt2::formats
