// TensorFlow's index is a table with a protocol buffer for each tensor.
#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "formats/encodings/table.hpp"
#include "formats/files/files.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

using table::Field;
using table::read_field;

/// The step counter, and the state that TensorFlow's optimizers keep beside each weight.
bool is_training_state(std::string_view key) {
  const std::string_view last = key.substr(key.rfind('/') + 1);
  constexpr std::array starts = {"Adam",    "adam_",   "Adafactor",   "adafactor",   "Momentum",
                                 "RMSProp", "Adagrad", "beta1_power", "beta2_power", "global_step"};
  return key.starts_with("Variable") || key == "_CHECKPOINTABLE_OBJECT_GRAPH" ||
         std::ranges::any_of(starts, [&](const char* start) { return last.starts_with(start); });
}

/// "model/h0/attn/c_attn/w" is "h.0.attn.c_attn.weight". A key of another form stays as it is.
std::string hugging_face_name(std::string_view key) {
  constexpr std::string_view scope = "model/";
  if (!key.starts_with(scope)) return std::string(key);
  std::string name(key.substr(scope.size()));
  if (name == "wte" || name == "wpe") return name + ".weight";

  const bool is_bias = name.ends_with("/b");
  if (!is_bias && !name.ends_with("/w") && !name.ends_with("/g")) return std::string(key);
  name.pop_back();
  std::ranges::replace(name, '/', '.');
  if (name.starts_with('h')) name.insert(name.begin() + 1, '.');
  return name + (is_bias ? "bias" : "weight");
}

Type type_numbered(std::uint64_t number) {
  if (number == 1) return Type::f32;
  if (number == 19) return Type::f16;
  return number == 14 ? Type::bf16 : Type::other;
}

std::vector<std::int64_t> read_shape(Cursor& message) {
  enum Id { size = 1, dimension = 2 };
  std::vector<std::int64_t> shape;
  while (message.left() > 0) {
    Field field = read_field(message);
    if (field.id != dimension) continue;
    if (shape.size() == max_rank) fail_damaged(message.source(), "a tensor has too many sides");
    shape.push_back(0);
    while (field.bytes.left() > 0) {
      const Field part = read_field(field.bytes);
      if (part.id == size) shape.back() = static_cast<std::int64_t>(part.number);
    }
  }
  // OpenAI's matrices are convolutions of width 1.
  if (shape.size() == 3 && shape.front() == 1) shape.erase(shape.begin());
  return shape;
}

class IndexReader {
 public:
  IndexReader(const Folder& folder, const std::string& prefix, Need need, StateDict& state_dict)
      : folder_(folder), prefix_(prefix), need_(need), state_dict_(state_dict) {}

  void read_header(Cursor& message) {
    enum Id { shard_count = 1, big_endian = 2 };
    while (message.left() > 0) {
      const Field field = read_field(message);
      if (field.id == shard_count) shard_count_ = field.number;
      if (field.id == big_endian && field.number != 0) refuse("is from a big-endian machine");
    }
    if (shard_count_ > max_shards) refuse(fmt::format("has more than {} shards", max_shards));
    if (!shards_.empty()) fail_damaged(message.source(), "it has two headers");
    shards_.resize(shard_count_);
  }

  void read_entry(std::string_view key, Cursor& message) {
    const std::string name = hugging_face_name(key);
    enum Id { type = 1, shape, shard, offset, size, checksum, slices };
    // A field that is zero is left out.
    Tensor tensor{.name = name, .shape = {}};
    std::uint32_t crc = table::unmask(0);
    std::uint64_t shard_number = 0;
    std::uint64_t bytes = 0;
    while (message.left() > 0) {
      Field field = read_field(message);
      if (field.id == type) tensor.type = type_numbered(field.number);
      if (field.id == shape) tensor.shape = read_shape(field.bytes);
      if (field.id == shard) shard_number = field.number;
      if (field.id == offset) tensor.offset = field.number;
      if (field.id == size) bytes = field.number;
      if (field.id == checksum) crc = table::unmask(field.number);
      if (field.id == slices) refuse(fmt::format("holds {} in slices", name));
    }

    // In double, which cannot overflow here and is exact for any file that exists.
    auto expected_bytes = static_cast<double>(bytes_of(tensor.type));
    for (const std::int64_t side : tensor.shape) expected_bytes *= double(std::uint64_t(side));
    const bool sized = tensor.type == Type::other || expected_bytes == static_cast<double>(bytes);
    if (!sized || shard_number >= shards_.size()) {
      fail_damaged(message.source(), fmt::format("tensor {} has no place in the data", name));
    }
    Shard& place = shards_[shard_number];
    const std::uint64_t end = std::max({tensor.offset, bytes, tensor.offset + bytes});
    place.whole_bytes = std::max(place.whole_bytes, end);
    if (is_training_state(key)) return;

    place.needed_bytes = std::max(place.needed_bytes, end);
    tensor.source = need_ == Need::data ? &open_shard(shard_number) : &message.source();
    if (tensor.type != Type::other && bytes != 0) {
      state_dict_.checksums.push_back(
          {tensor.source, tensor.offset, bytes, crc, state_dict_.tensors.size()});
    }
    state_dict_.add(std::move(tensor));
  }

  void check_sizes() const {
    for (const Shard& shard : shards_) {
      if (shard.source == nullptr || shard.needed_bytes <= shard.source->size()) continue;
      fail(ErrorCode::bad_model,
           "{} is cut off: it has {} of its {} bytes; download or copy it again",
           shard.source->name(), shard.source->size(), shard.whole_bytes);
    }
  }

 private:
  struct Shard {
    const Source* source = nullptr;
    std::uint64_t needed_bytes = 0;
    std::uint64_t whole_bytes = 0;  ///< With the optimizer's state.
  };

  const Source& open_shard(std::uint64_t number) {
    const Source*& shard = shards_[number].source;
    if (shard == nullptr) {
      const std::string file = fmt::format("{}.data-{:05}-of-{:05}", prefix_, number, shard_count_);
      shard = &state_dict_.open_part(folder_, file);
      refuse_impostor(*shard);
    }
    return *shard;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorCode::bad_model, "{} {}; restore it in TensorFlow and save it again, in one piece",
         state_dict_.name, fault);
  }

  const Folder& folder_;
  const std::string& prefix_;
  Need need_;
  StateDict& state_dict_;
  std::uint64_t shard_count_ = 0;
  std::vector<Shard> shards_;
};

}  // namespace

void read_tensorflow(const Folder& folder, const std::string& prefix, Need need,
                     StateDict& state_dict) {
  state_dict.origin = Origin::tensorflow;
  IndexReader reader(folder, prefix, need, state_dict);
  table::walk(state_dict.open_part(folder, prefix + ".index"),
              [&](std::string_view key, Cursor& value) {
                key.empty() ? reader.read_header(value) : reader.read_entry(key, value);
              });
  reader.check_sizes();
  if (std::ranges::count(state_dict.tensors, "wte.weight", &Tensor::name) == 0) {
    fail(ErrorCode::bad_model,
         "{} is a TensorFlow checkpoint, but not of OpenAI's GPT-2: it has no model/wte; if "
         "transformers can load it, save it with save_pretrained",
         state_dict.name);
  }
}

}  // namespace gpt2::formats
