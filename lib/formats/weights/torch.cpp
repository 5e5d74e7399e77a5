// A pickle describes tensors as views into numbered storages, whose bytes lie outside it.
#include "formats/weights/torch.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/failure.hpp"
#include "formats/encodings/pickle.hpp"
#include "formats/encodings/zip.hpp"
#include "formats/weights/nanogpt.hpp"

namespace gpt2::formats {
namespace {

using pickle::Kind;
using pickle::Object;
using pickle::Pickle;

struct StorageType {
  std::string_view name;
  std::uint64_t value_bytes;
  Type type = Type::other;
};

constexpr std::array<StorageType, 10> storage_types = {{
    {"torch.FloatStorage", 4, Type::f32},
    {"torch.HalfStorage", 2, Type::f16},
    {"torch.BFloat16Storage", 2, Type::bf16},
    {"torch.DoubleStorage", 8},
    {"torch.LongStorage", 8},
    {"torch.IntStorage", 4},
    {"torch.ShortStorage", 2},
    {"torch.QInt32Storage", 4},
    {"torch.ComplexFloatStorage", 8},
    {"torch.ComplexDoubleStorage", 16},
}};

struct Storage {
  StorageType type;
  std::uint64_t offset = 0;
  std::uint64_t values = 0;  ///< 0 until its bytes are found.
};

/// By key. The keys belong to the pickle.
using Storages = std::map<std::string_view, Storage>;
constexpr std::uint64_t storage_bytes = sizeof(Storages::value_type) + 64;

/// A reference is ("storage", type, key, device, size).
Storages storages_of(const Pickle& pickle) {
  Storages storages;
  for (const Object& object : pickle.objects()) {
    if (object.kind != Kind::persistent) continue;
    const std::string_view name = object.at(0).at(1).text;
    const auto known = std::ranges::find(storage_types, name, &StorageType::name);
    // The other types are all of one byte.
    storages.emplace(object.at(0).at(2).text,
                     Storage{known != storage_types.end() ? *known : StorageType{name, 1}});
  }
  return storages;
}

/// A training script saves it beside its optimizer's state.
const Object& state_dict_of(const Object& root) {
  for (const char* key : {"model", "state_dict", "model_state_dict"}) {
    if (root.find(key).kind == Kind::dictionary) return root.find(key);
  }
  return root;
}

class StateReader {
 public:
  StateReader(const Source& source, const Storages& storages)
      : source_(source), storages_(storages) {}

  /// Nothing if the object is no tensor.
  std::optional<Tensor> read(const std::string& name, const Object& object) const {
    const bool wrapped = object.at(0).text.starts_with("torch._utils._rebuild_parameter");
    const Object& call = wrapped ? object.at(1).at(0) : object;
    if (!call.at(0).text.starts_with("torch._utils._rebuild_tensor")) return std::nullopt;

    // (storage, first value, shape, strides, ...)
    const Object& arguments = call.at(1);
    const auto found = storages_.find(arguments.at(0).at(0).at(2).text);
    if (found == storages_.end() || !arguments.at(1).is_count()) damaged(name, "has no storage");
    const Storage& storage = found->second;
    Tensor tensor{.name = name,
                  .type = storage.type.type,
                  .shape = counts(name, arguments.at(2)),
                  .source = &source_,
                  .strides = counts(name, arguments.at(3))};
    if (tensor.strides.size() != tensor.shape.size()) damaged(name, "has the wrong strides");
    if (std::ranges::count(tensor.shape, 0) > 0) return tensor;

    // In double, which cannot overflow here and is exact for any file that exists.
    const std::int64_t first = arguments.at(1).integer;
    auto last = static_cast<double>(first);
    for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
      last += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(tensor.strides[i]);
    }
    if (last >= static_cast<double>(storage.values)) damaged(name, "lies outside its storage");
    tensor.offset = storage.offset + first * storage.type.value_bytes;
    return tensor;
  }

 private:
  std::vector<std::int64_t> counts(const std::string& name, const Object& list) const {
    if (list.items.size() > max_rank) damaged(name, "has too many dimensions");
    std::vector<std::int64_t> counts;
    for (const Object* item : list.items) {
      if (!item->is_count()) damaged(name, "has a size that is no whole number");
      counts.push_back(item->integer);
    }
    return counts;
  }

  [[noreturn]] void damaged(const std::string& name, std::string_view fault) const {
    fail_damaged(source_, fmt::format("tensor {} {}", name, fault));
  }

  const Source& source_;
  const Storages& storages_;
};

void read_state(const Source& source, const Pickle& pickle, const Storages& storages,
                StateDict& checkpoint) {
  const Object& state = state_dict_of(pickle.root());
  const StateReader reader(source, storages);
  const std::size_t before = checkpoint.tensors.size();
  for (std::size_t i = 0; state.kind == Kind::dictionary && i < state.items.size(); i += 2) {
    if (auto tensor = reader.read(state.at(i).text, state.at(i + 1))) {
      checkpoint.add(*std::move(tensor));
    }
  }
  if (checkpoint.tensors.size() == before) {
    fail(ErrorCode::bad_model,
         "{} holds no state dict, and libgpt2 runs no Python objects; save the weights with "
         "torch.save(model.state_dict(), path)",
         source.name());
  }
  if (is_nanogpt(pickle.root())) adapt_nanogpt(pickle.root(), checkpoint);
}

[[noreturn]] void refuse_big_endian(const Source& source) {
  fail(ErrorCode::bad_model,
       "{} was saved on a big-endian machine; load it in PyTorch on this one and save it again",
       source.name());
}

/// All entries are in one folder, of any name.
std::string_view without_folder(std::string_view name) { return name.substr(name.find('/') + 1); }

void read_zip(const Source& source, StateDict& checkpoint) {
  std::optional<zip::Entry> description;
  zip::walk(source, [&](std::string_view name, const zip::Entry& entry) {
    if (without_folder(name) == "data.pkl") description = entry;
    if (without_folder(name) == "byteorder" && zip::open(source, entry).byte() == 'b') {
      refuse_big_endian(source);
    }
  });
  if (!description) {
    fail(ErrorCode::bad_model,
         "{} is a zip archive, but not one that torch.save wrote; unpack it, and give the folder",
         source.name());
  }

  Cursor cursor = zip::open(source, *description);
  const Pickle pickle(cursor);
  Storages storages = storages_of(pickle);
  zip::walk(source, [&](std::string_view name, const zip::Entry& entry) {
    constexpr std::string_view data = "data/";
    if (!without_folder(name).starts_with(data)) return;
    const auto found = storages.find(without_folder(name).substr(data.size()));
    if (found == storages.end()) return;
    found->second.offset = zip::open(source, entry).offset();
    found->second.values = entry.size / found->second.type.value_bytes;
  });
  read_state(source, pickle, storages, checkpoint);
  checkpoint.held(pickle.memory_bytes() + storages.size() * storage_bytes + zip::walk_bytes);
}

/// Five pickles: a magic number, a version, the machine, the tensors and their storages' keys.
/// Then, for each key, the number of values and the values.
void read_stream(const Source& source, StateDict& checkpoint) {
  Cursor cursor(source);
  for (int i = 0; i < 3; ++i) {
    const Pickle preamble(cursor);
    checkpoint.held(preamble.memory_bytes());
    const Object& little_endian = preamble.root().find("little_endian");
    if (little_endian.is_count() && little_endian.integer == 0) refuse_big_endian(source);
  }
  const Pickle pickle(cursor);
  const Pickle keys(cursor);

  Storages storages = storages_of(pickle);
  for (const Object* key : keys.root().items) {
    const auto found = storages.find(key->text);
    if (found == storages.end()) fail_damaged(source, "it has a storage that no tensor uses");
    Storage& storage = found->second;
    storage.values = cursor.number(8);
    storage.offset = cursor.offset();
    // The first bounds the product.
    require_bytes(source, storage.offset, storage.values);
    cursor.skip(storage.values * storage.type.value_bytes);
  }
  read_state(source, pickle, storages, checkpoint);
  checkpoint.held(pickle.memory_bytes() + keys.memory_bytes() + storages.size() * storage_bytes);
}

}  // namespace

void read_torch(const Source& source, StateDict& checkpoint) {
  if (Cursor(source).text(2) == "PK") return read_zip(source, checkpoint);
  read_stream(source, checkpoint);
}

}  // namespace gpt2::formats
