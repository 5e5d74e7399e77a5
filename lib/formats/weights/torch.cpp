// A pickle describes tensors as views into numbered storages, whose bytes lie outside it.
#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/failure.hpp"
#include "formats/encodings/pickle.hpp"
#include "formats/encodings/zip.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/weights/names.hpp"
#include "formats/weights/readers.hpp"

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
  Checksum checksum = {};    ///< Its `crc` is 0 if there is none, or once it has been listed.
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

/// Whether the object is a tensor of any kind, sparse and quantized ones included.
bool is_tensor(const Object& object) {
  const std::string& maker = object.at(0).text;
  return object.kind == Kind::call && maker.starts_with("torch.") &&
         maker.find("._rebuild_") != std::string::npos;
}

/// Calls `visit` with each tensor that is directly in the dictionary.
template <class Visit>
void for_each_tensor(const Object& dictionary, const Visit& visit) {
  for (std::size_t i = 0; dictionary.kind == Kind::dictionary && i < dictionary.items.size();
       i += 2) {
    if (is_tensor(dictionary.at(i + 1))) visit(dictionary.at(i).text, dictionary.at(i + 1));
  }
}

/// A training script saves the state dict under some key, beside its optimizer's state and the
/// like.
class StateChooser {
 public:
  StateChooser(const Source& source, const Object& root) : source_(source) {
    consider("its top level", root, true);
    for (std::size_t i = 0; root.kind == Kind::dictionary && i < root.items.size(); i += 2) {
      const std::string& key = root.at(i).text;
      consider(key, root.at(i + 1),
               key == "model" || key == "state_dict" || key == "model_state_dict");
    }
  }

  /// Null if there is none. A second state dict is allowed only if the first is under a usual key
  /// and the second repeats its names, as a moving average does. Otherwise part of the model might
  /// be left out.
  const Object* choose(std::vector<std::string>& notices) const {
    if (found_.empty()) return nullptr;
    const auto usual = std::ranges::find(found_, true, &Candidate::is_usual);
    const Candidate& chosen = usual != found_.end() ? *usual : found_.front();
    std::set<std::string_view> names;
    for_each_tensor(*chosen.state, [&](const std::string& name, const Object& /*tensor*/) {
      if (names.size() < max_tensors) names.insert(name);
    });
    for (const Candidate& other : found_) {
      if (&other == &chosen) continue;
      bool repeats = chosen.is_usual && !other.is_usual;
      for_each_tensor(*other.state, [&](const std::string& name, const Object& /*tensor*/) {
        repeats = repeats && names.contains(name);
      });
      if (!repeats) refuse_both(chosen.key, other.key);
      notices.push_back(fmt::format("using the weights under {} in {}, not those under {}",
                                    chosen.key, source_.name(), other.key));
    }
    return chosen.state;
  }

 private:
  static constexpr std::size_t max_candidates = 8;

  struct Candidate {
    std::string_view key;
    const Object* state;
    bool is_usual;
  };

  void consider(std::string_view key, const Object& state, bool is_usual) {
    if (state.kind != Kind::dictionary || !seen_.insert(&state).second) return;
    bool has_weights = false;
    for_each_tensor(state, [&](const std::string& name, const Object& /*tensor*/) {
      has_weights = has_weights || name.find("lora_") != std::string::npos || is_gpt2_name(name);
    });
    if (!has_weights) return;
    if (found_.size() == max_candidates) refuse_both(found_.front().key, key);
    found_.push_back({key, &state, is_usual});
  }

  [[noreturn]] void refuse_both(std::string_view one, std::string_view other) const {
    fail(ErrorCode::bad_model,
         "{} holds weights under both {} and {}; save the model's state_dict alone", source_.name(),
         one, other);
  }

  const Source& source_;
  std::set<const Object*> seen_;  ///< A pickle can repeat a large dictionary in two bytes.
  std::vector<Candidate> found_;
};

class StateReader {
 public:
  StateReader(const Source& source, Storages& storages, StateDict& state_dict)
      : source_(source), storages_(storages), state_dict_(state_dict) {}

  void add(const std::string& name, const Object& object) {
    const bool wrapped = object.at(0).text.starts_with("torch._utils._rebuild_parameter");
    const Object& call = wrapped ? object.at(1).at(0) : object;
    if (!call.at(0).text.starts_with("torch._utils._rebuild_tensor")) {
      // It cannot be read, but it has to be accounted for by name.
      return state_dict_.add({.name = name, .shape = {}, .source = &source_});
    }

    // (storage, first value, shape, strides, ...)
    const Object& arguments = call.at(1);
    const auto found = storages_.find(arguments.at(0).at(0).at(2).text);
    if (found == storages_.end() || !arguments.at(1).is_count()) damaged(name, "has no storage");
    Storage& storage = found->second;
    Tensor tensor{.name = name,
                  .type = storage.type.type,
                  .shape = counts(name, arguments.at(2)),
                  .source = &source_,
                  .strides = counts(name, arguments.at(3))};
    if (tensor.strides.size() != tensor.shape.size()) damaged(name, "has the wrong strides");
    if (std::ranges::count(tensor.shape, 0) > 0) return state_dict_.add(std::move(tensor));

    // In double, which cannot overflow here and is exact for any file that exists.
    const std::int64_t first = arguments.at(1).integer;
    auto last = static_cast<double>(first);
    for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
      last += static_cast<double>(tensor.shape[i] - 1) * static_cast<double>(tensor.strides[i]);
    }
    if (last >= static_cast<double>(storage.values)) damaged(name, "lies outside its storage");
    tensor.offset = storage.offset + first * storage.type.value_bytes;
    if (storage.checksum.crc != 0) {
      storage.checksum.tensor = state_dict_.tensors.size();
      state_dict_.checksums.push_back(std::exchange(storage.checksum, {}));
    }
    state_dict_.add(std::move(tensor));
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
  Storages& storages_;
  StateDict& state_dict_;
};

void read_state(const Source& source, const Pickle& pickle, Storages& storages,
                StateDict& state_dict) {
  const Object* state = StateChooser(source, pickle.root()).choose(state_dict.notices);
  StateReader reader(source, storages, state_dict);
  const std::size_t before = state_dict.tensors.size();
  for_each_tensor(state != nullptr ? *state : pickle.root(),
                  [&](const std::string& name, const Object& tensor) { reader.add(name, tensor); });
  if (state_dict.tensors.size() == before) {
    fail(ErrorCode::bad_model,
         "{} holds no state dict, and libgpt2 runs no Python objects; save the weights with "
         "torch.save(model.state_dict(), path)",
         source.name());
  }
  read_nanogpt_arguments(pickle.root(), state_dict);
}

std::uint64_t reading_bytes(const Pickle& pickle, const Storages& storages) {
  // The chooser's two sets.
  constexpr std::uint64_t node_bytes = 64;
  const std::uint64_t nodes =
      pickle.root().items.size() / 2 + std::min(pickle.objects().size(), max_tensors);
  return pickle.memory_bytes() + storages.size() * storage_bytes + nodes * node_bytes;
}

[[noreturn]] void refuse_big_endian(const Source& source) {
  fail(ErrorCode::bad_model,
       "{} was saved on a big-endian machine; load it in PyTorch on this one and save it again",
       source.name());
}

/// All members are in one folder, of any name.
std::string_view without_folder(std::string_view name) { return name.substr(name.find('/') + 1); }

void check_description(const Source& source, const zip::Member& member) {
  std::uint32_t crc = 0;
  for (Cursor rest = zip::open(source, member); rest.left() > 0;) {
    const std::string piece = rest.text(std::min<std::uint64_t>(rest.left(), 4096));
    crc = crc32(std::as_bytes(std::span(piece)), crc);
  }
  if (member.crc != 0 && crc != member.crc) fail_damaged(source, "its pickle fails its checksum");
}

void read_zip(const Source& source, StateDict& state_dict) {
  std::optional<zip::Member> description;
  zip::walk(source, [&](std::string_view name, const zip::Member& member) {
    if (without_folder(name) == "data.pkl") description = member;
    if (without_folder(name) == "byteorder" && zip::open(source, member).byte() == 'b') {
      refuse_big_endian(source);
    }
  });
  if (!description) {
    fail(ErrorCode::bad_model,
         "{} is a zip archive, but not one that torch.save wrote; unpack it, and give the folder",
         source.name());
  }

  check_description(source, *description);
  Cursor cursor = zip::open(source, *description);
  const Pickle pickle(cursor);
  Storages storages = storages_of(pickle);
  zip::walk(source, [&](std::string_view name, const zip::Member& member) {
    constexpr std::string_view data = "data/";
    if (!without_folder(name).starts_with(data)) return;
    const auto found = storages.find(without_folder(name).substr(data.size()));
    if (found == storages.end()) return;
    Storage& storage = found->second;
    storage.offset = zip::open(source, member).offset();
    storage.values = member.size / storage.type.value_bytes;
    storage.checksum = {&source, storage.offset, member.size, member.crc};
  });
  read_state(source, pickle, storages, state_dict);
  state_dict.held(reading_bytes(pickle, storages) + zip::walk_bytes);
}

/// Five pickles: a magic number, a version, the machine, the tensors and their storages' keys.
/// Then, for each key, the number of values and the values.
void read_stream(const Source& source, StateDict& state_dict) {
  Cursor cursor(source);
  for (int i = 0; i < 3; ++i) {
    const Pickle preamble(cursor);
    state_dict.held(preamble.memory_bytes());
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
    // This check comes first so that the product cannot overflow.
    require_bytes(source, storage.offset, storage.values);
    cursor.skip(storage.values * storage.type.value_bytes);
  }
  read_state(source, pickle, storages, state_dict);
  state_dict.held(reading_bytes(pickle, storages) + keys.memory_bytes());
}

}  // namespace

void read_torch(const Source& source, StateDict& state_dict) {
  if (Cursor(source).text(2) == "PK") return read_zip(source, state_dict);
  read_stream(source, state_dict);
}

}  // namespace gpt2::formats
