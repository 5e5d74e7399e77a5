#include "formats/weights/state_dict.hpp"

#include <algorithm>
#include <map>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/names.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

/// Small enough to be checked while it is still in the core's cache.
constexpr std::size_t verify_bytes = 128 << 10;

void read_weights(const Source& source, StateDict& state_dict) {
  const Format format = format_of(source);
  if (format == Format::unknown) refuse_format(source);
  if (format == Format::torch) return read_torch(source, state_dict);
  for (Tensor& tensor : read_safetensors(source)) state_dict.add(std::move(tensor));
}

void walk_weight_map(const Source& index,
                     const std::function<void(const std::string&, std::string_view)>& visit) {
  constexpr std::string_view not_in_names("/\\\0", 3);
  json::walk(index, [&](json::Path path, const json::Value& value) {
    if (path.size() != 2 || path[0].key != "weight_map") return;
    const auto* file = std::get_if<std::string_view>(&value);
    if (file == nullptr || file->empty() || file->size() > max_name_bytes ||
        file->find_first_of(not_in_names) != std::string_view::npos) {
      fail_damaged(index, fmt::format("{} is no file beside it", json::describe(value)));
    }
    visit(path[1].key, *file);
  });
}

using Shards = std::map<std::string, const Source*, std::less<>>;

/// An index left from another save would put together a model that nobody trained.
void check_index(const Source& index, const Shards& shards, const StateDict& state_dict) {
  const auto disagree = [&](std::string_view tensor, const Source& shard, std::string_view fault) {
    fail(ErrorCode::bad_model, "{} {} {} in {}; take the index and all shards from the same save",
         index.name(), fault, json::describe(tensor), shard.name());
  };
  std::map<std::pair<std::string_view, const Source*>, bool> listed;
  for (const Tensor& tensor : state_dict.tensors) listed[{tensor.name, tensor.source}] = false;
  walk_weight_map(index, [&](const std::string& tensor, std::string_view file) {
    const auto shard = shards.find(file);
    if (shard == shards.end()) fail_damaged(index, "it changed while it was read");
    const auto found = listed.find({tensor, shard->second});
    if (found == listed.end()) return disagree(tensor, *shard->second, "wrongly lists the tensor");
    found->second = true;
  });
  for (const auto& [place, is_listed] : listed) {
    if (!is_listed) disagree(place.first, *place.second, "does not list the tensor");
  }
}

/// `named` is the file that the user gave, if any.
void read_shards(const Folder& folder, const std::string& file, const std::string& named,
                 StateDict& state_dict) {
  const Source& index = state_dict.open_part(folder, file);
  Shards shards;
  walk_weight_map(index, [&](const std::string& /*tensor*/, std::string_view shard) {
    shards.emplace(shard, nullptr);
    if (shards.size() <= max_shards) return;
    fail(ErrorCode::bad_model,
         "{} lists more shards than the limit of {}; save the model with a larger max_shard_size",
         index.name(), max_shards);
  });
  if (shards.empty()) fail_damaged(index, "it has no weight_map");
  if (!named.empty() && named != file && !is_companion(named) && !shards.contains(named)) {
    fail(ErrorCode::bad_model,
         "{} does not list {}, so that shard is from another save; copy its own index there",
         index.name(), named);
  }
  for (auto& [shard, source] : shards) {
    source = &state_dict.open_part(folder, shard);
    read_weights(*source, state_dict);
  }
  check_index(index, shards, state_dict);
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

void StateDict::index() {
  const auto key_of = [&](std::uint32_t i) -> std::string_view { return tensors[i].key; };
  by_key.clear();
  for (std::uint32_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].key.empty()) by_key.push_back(i);
  }
  std::ranges::sort(by_key, {}, [&](std::uint32_t i) { return std::pair(key_of(i), i); });
  const auto twice = std::ranges::adjacent_find(by_key, {}, key_of);
  if (twice == by_key.end()) return;
  fail(ErrorCode::bad_model,
       "{} has two tensors for one weight, {} and {}; save only the one to run", name,
       tensors[twice[0]].name, tensors[twice[1]].name);
}

const Tensor* StateDict::find(std::string_view key) const {
  const auto key_of = [&](std::uint32_t i) -> std::string_view { return tensors[i].key; };
  const auto found = std::ranges::lower_bound(by_key, key, {}, key_of);
  return found != by_key.end() && key_of(*found) == key ? &tensors[*found] : nullptr;
}

const Tensor* StateDict::use(std::string_view key) {
  const Tensor* tensor = find(key);
  if (tensor != nullptr) tensors[tensor - tensors.data()].used = true;
  return tensor;
}

std::uint64_t StateDict::checked_bytes() const {
  std::uint64_t bytes = 0;
  for (const Checksum& checksum : checksums) bytes += checksum.bytes;
  return bytes;
}

void StateDict::verify(const std::function<void(double)>& progress) const {
  if (checksums.empty()) return;
  const auto total_bytes = static_cast<double>(checked_bytes());
  const auto extend = origin == Origin::tensorflow ? crc32c : crc32;
  std::vector<std::byte> buffer(verify_bytes);
  double done_bytes = 0;
  for (const Checksum& checksum : checksums) {
    std::uint32_t crc = 0;
    for (std::uint64_t at = 0; at < checksum.bytes; at += verify_bytes) {
      const auto piece =
          std::span(buffer).first(std::min<std::uint64_t>(verify_bytes, checksum.bytes - at));
      checksum.source->read(checksum.offset + at, piece);
      crc = extend(piece, crc);
      done_bytes += static_cast<double>(piece.size());
      progress(done_bytes / total_bytes);
    }
    if (crc == checksum.crc) continue;
    const std::string fault =
        fmt::format("tensor {} fails its checksum", tensors[checksum.tensor].name);
    if (origin != Origin::tensorflow) fail_damaged(*checksum.source, fault);
    fail(ErrorCode::bad_model,
         "{} is damaged, or from another step than {}: {}; download or copy both again",
         checksum.source->name(), name, fault);
  }
}

std::uint64_t StateDict::memory_bytes() const {
  // What an allocator may add to a few blocks, or a node of a map.
  constexpr std::uint64_t spare_bytes = 128;
  static_assert(verify_bytes <= json::walk_bytes);
  // A vector that grows holds its old items beside the new room, and a reader has one of its own.
  std::uint64_t bytes = json::walk_bytes + reader_bytes + 3 * tensors.capacity() * sizeof(Tensor) +
                        2 * checksums.capacity() * sizeof(Checksum);
  for (const Tensor& tensor : tensors) {
    bytes += tensor.name.capacity() + tensor.key.capacity() + 2 * spare_bytes +
             (tensor.shape.capacity() + tensor.strides.capacity()) * sizeof(std::int64_t);
  }
  for (const auto& source : sources) bytes += 2 * (source->name().size() + spare_bytes);
  for (const auto& argument : arguments) bytes += argument.key.capacity() + 2 * spare_bytes;
  return bytes;
}

StateDict open_state_dict(const Location& location, Need need) {
  const Folder& folder = *location.folder;
  const auto [file, notice] = choose_weights(location);
  StateDict state_dict;
  if (!notice.empty()) state_dict.notices.push_back(notice);
  if (file.ends_with(".index")) {
    read_tensorflow(folder, file.substr(0, file.rfind('.')), need, state_dict);
  } else if (file.ends_with(".index.json")) {
    read_shards(folder, file, location.file, state_dict);
  } else {
    read_weights(state_dict.open_part(folder, file), state_dict);
  }
  assign_keys(state_dict);
  if (state_dict.origin == Origin::nanogpt) adapt_nanogpt(state_dict);
  return state_dict;
}

}  // namespace gpt2::formats
