#include "checkpoint/checkpoint.hpp"

#include "base/failure.hpp"
#include "base/json.hpp"
#include "checkpoint/safetensors.hpp"

namespace gpt2::checkpoint {

std::uint64_t Checkpoint::memory_bytes() const {
  // A vector that grows holds its old items beside the new room.
  std::uint64_t bytes = json::walk_bytes + 2 * tensors.capacity() * sizeof(Tensor);
  for (const Tensor& tensor : tensors) {
    bytes += tensor.name.capacity() + tensor.shape.capacity() * sizeof(std::int64_t);
  }
  return bytes;
}

Checkpoint open_checkpoint(const Folder& folder) {
  auto source = folder.find("model.safetensors");
  if (!source) {
    for (const char* other : {"model.safetensors.index.json", "pytorch_model.bin", "checkpoint"}) {
      if (!folder.find(other)) continue;
      fail(ErrorCode::bad_model,
           "{} has no model.safetensors, and {} is a format that cannot be read; save the model "
           "as one safetensors file with transformers' save_pretrained",
           folder.name(), other);
    }
    fail(ErrorCode::bad_model,
         "{} has no model.safetensors; give the folder that holds the model's weights",
         folder.name());
  }
  Checkpoint checkpoint{
      .name = source->name(), .sources = {}, .tensors = read_safetensors(*source)};
  checkpoint.sources.push_back(std::move(source));
  return checkpoint;
}

}  // namespace gpt2::checkpoint
