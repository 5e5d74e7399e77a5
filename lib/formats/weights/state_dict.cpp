#include "formats/weights/state_dict.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/format.hpp"
#include "formats/weights/safetensors.hpp"
#include "formats/weights/tensorflow.hpp"
#include "formats/weights/torch.hpp"

namespace gpt2::formats {
namespace {

/// Small enough to be checked while it is still in the core's cache.
constexpr std::size_t verify_bytes = 128 << 10;

void read_weights(const Source& source, StateDict& checkpoint) {
  const Format format = format_of(source);
  if (format == Format::unknown) refuse_format(source);
  if (format == Format::torch) return read_torch(source, checkpoint);
  for (Tensor& tensor : read_safetensors(source)) checkpoint.add(std::move(tensor));
}

std::vector<std::string> shards_listed(const Source& index) {
  constexpr std::string_view not_in_names("/\\\0", 3);
  std::vector<std::string> files;
  json::walk(index, [&](json::Path path, const json::Value& value) {
    if (path.size() != 2 || path[0].key != "weight_map") return;
    const auto* file = std::get_if<std::string_view>(&value);
    if (file == nullptr || file->empty() || file->size() > max_name_bytes ||
        file->find_first_of(not_in_names) != std::string_view::npos) {
      fail_damaged(index, fmt::format("{} is no file beside it", json::describe(value)));
    }
    if (std::ranges::find(files, *file) != files.end()) return;
    if (files.size() == max_shards) {
      fail(ErrorCode::bad_model,
           "{} lists more shards than the limit of {}; save the model with a larger max_shard_size",
           index.name(), max_shards);
    }
    files.emplace_back(*file);
  });
  if (files.empty()) fail_damaged(index, "it has no weight_map");
  return files;
}

}  // namespace

void StateDict::add(Tensor tensor) {
  if (tensors.size() == max_tensors || tensor.name.size() > max_name_bytes) {
    fail(ErrorCode::bad_model, "{} is beyond the limit of {} tensors with names of {} bytes", name,
         max_tensors, max_name_bytes);
  }
  tensors.push_back(std::move(tensor));
}

const Source& StateDict::open_part(const Folder& folder, const std::string& file) {
  std::unique_ptr<Source> source = folder.find(file);
  if (!source) {
    fail(ErrorCode::bad_model, "{} lacks {}, a part of the checkpoint; download or copy it there",
         folder.name(), file);
  }
  if (name.empty()) name = source->name();
  return *sources.emplace_back(std::move(source));
}

void StateDict::held(std::uint64_t bytes) { reader_bytes = std::max(reader_bytes, bytes); }

const Tensor* StateDict::find(std::string_view short_name) const {
  const auto found = std::ranges::find(tensors, short_name, &Tensor::short_name);
  return found != tensors.end() ? &*found : nullptr;
}

bool StateDict::has_checksums() const {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return tensor.crc.has_value(); });
}

void StateDict::verify(const std::function<void(double)>& progress) const {
  double total_bytes = 0;
  for (const Tensor& tensor : tensors) total_bytes += tensor.crc ? double(tensor.bytes()) : 0;
  if (total_bytes == 0) return;

  std::vector<std::byte> buffer(verify_bytes);
  double done_bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (!tensor.crc) continue;
    std::uint64_t at = tensor.offset;
    std::uint32_t crc = 0;
    for (const std::uint64_t end = at + tensor.bytes(); at < end; at += verify_bytes) {
      const auto piece = std::span(buffer).first(std::min<std::uint64_t>(verify_bytes, end - at));
      tensor.source->read(at, piece);
      crc = crc32c(piece, crc);
      done_bytes += static_cast<double>(piece.size());
      progress(done_bytes / total_bytes);
    }
    if (crc == tensor.crc) continue;
    fail(ErrorCode::bad_model,
         "{} is damaged, or from another step than {}: tensor {} fails its checksum; download or "
         "copy both again",
         tensor.source->name(), name, tensor.name);
  }
}

std::uint64_t StateDict::memory_bytes() const {
  // What an allocator may add to a few blocks, or a file's name in the list of shards.
  constexpr std::uint64_t spare_bytes = 128;
  static_assert(verify_bytes <= json::walk_bytes);
  // A vector that grows holds its old items beside the new room, and a reader has one of its own.
  std::uint64_t bytes = json::walk_bytes + reader_bytes + 3 * tensors.capacity() * sizeof(Tensor);
  for (const Tensor& tensor : tensors) {
    bytes += tensor.name.capacity() + spare_bytes +
             (tensor.shape.capacity() + tensor.strides.capacity()) * sizeof(std::int64_t);
  }
  for (const auto& source : sources) bytes += 2 * (source->name().size() + spare_bytes);
  return bytes;
}

StateDict open_state_dict(const Location& location, Need need) {
  const Folder& folder = *location.folder;
  const auto [file, notice] = choose_weights(location);
  StateDict checkpoint{.name = {}, .notice = notice};
  if (file.ends_with(".index")) {
    read_tensorflow(folder, file.substr(0, file.rfind('.')), need, checkpoint);
  } else if (file.ends_with(".index.json")) {
    for (const std::string& shard : shards_listed(checkpoint.open_part(folder, file))) {
      read_weights(checkpoint.open_part(folder, shard), checkpoint);
    }
  } else {
    read_weights(checkpoint.open_part(folder, file), checkpoint);
  }
  return checkpoint;
}

}  // namespace gpt2::formats
