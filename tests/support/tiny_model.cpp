#include "support/tiny_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <optional>
#include <span>
#include <sstream>
#include <stdexcept>

#include "support/tiny_vocabulary.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "as safetensors is");

/// SplitMix64, since the distributions of <random> differ between standard libraries.
class Noise {
 public:
  Noise(std::uint64_t seed, const std::string& name, float mean, float deviation)
      : state_(seed), mean_(mean), scale_(deviation * std::sqrt(6.0F) * 0x1p-23F) {
    for (const unsigned char letter : name) state_ = next() + letter;
  }

  void fill(std::span<float> values) {
    for (float& value : values) {
      // The difference of two uniform numbers is triangular, which is bell enough.
      const std::uint64_t bits = next();
      const int difference = static_cast<int>(bits >> 41) - static_cast<int>(bits & 0x7FFFFF);
      value = mean_ + scale_ * static_cast<float>(difference);
    }
  }

 private:
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
  float mean_;
  float scale_;
};

/// A tensor whose values, while it has `noise`, are yet to be drawn.
struct PlannedTensor {
  TinyTensor tensor;
  std::optional<Noise> noise = {};

  std::size_t count() const {
    if (!noise) return tensor.values.size();
    std::size_t product = 1;
    for (const int extent : tensor.shape) product *= extent;
    return product;
  }
};

/// Scaled so that attention scores and logits vary by about 2 at any size: near-uniform ones would
/// hide most mistakes.
std::vector<PlannedTensor> random_tensors(const TinyModel& model) {
  std::vector<PlannedTensor> entries;
  const auto add = [&](const std::string& name, std::vector<int> shape, float mean, float spread) {
    const std::string prefix = name.starts_with("lm_head") ? "" : model.prefix;
    entries.push_back({{prefix + name, std::move(shape), {}, model.stored_as},
                       Noise(model.seed, name, mean, spread)});
  };
  const auto add_table = [&](const std::string& name, int rows) {
    add(name + ".weight", {rows, model.width}, 0, 2 / std::sqrt(static_cast<float>(model.width)));
  };
  const auto add_norm = [&](const std::string& name) {
    add(name + ".weight", {model.width}, 1, 0.25F);
    add(name + ".bias", {model.width}, 0, 0.1F);
  };
  const auto add_linear = [&](const std::string& name, int inputs, int outputs, float gain) {
    add(name + ".weight", {inputs, outputs}, 0, gain / std::sqrt(static_cast<float>(inputs)));
    add(name + ".bias", {outputs}, 0, 0.1F);
  };

  const int inner_width = model.inner_width != 0 ? model.inner_width : 4 * model.width;
  add_table("wte", model.vocabulary);
  add_table("wpe", model.positions);
  for (int index = 0; index < model.layers; ++index) {
    const std::string layer = "h." + std::to_string(index);
    add_norm(layer + ".ln_1");
    add_linear(layer + ".attn.c_attn", model.width, 3 * model.width, 1.3F);
    add_linear(layer + ".attn.c_proj", model.width, model.width, 0.5F);
    add_norm(layer + ".ln_2");
    add_linear(layer + ".mlp.c_fc", model.width, inner_width, 1);
    add_linear(layer + ".mlp.c_proj", inner_width, model.width, 1);
  }
  add_norm("ln_f");
  if (model.untied_head) add_table("lm_head", model.vocabulary);
  return entries;
}

std::vector<PlannedTensor> all_tensors(const TinyModel& model) {
  std::vector<PlannedTensor> entries = random_tensors(model);
  if (model.edit) {
    for (PlannedTensor& entry : entries) {
      entry.tensor.values.resize(entry.count());
      entry.noise->fill(entry.tensor.values);
      entry.noise.reset();
      model.edit(entry.tensor);
    }
    std::erase_if(entries, [](const PlannedTensor& entry) { return entry.tensor.name.empty(); });
  }
  for (const TinyTensor& tensor : model.extra_tensors) entries.push_back({tensor});
  return entries;
}

std::uint32_t shift_to_nearest_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

std::uint16_t to_bf16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  return shift_to_nearest_even(std::bit_cast<std::uint32_t>(value), 16);
}

std::uint16_t to_f16(float value) {
  if (std::isnan(value)) return 0x7E00;
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
  const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(size) - ((127 - 15) << 23);
  return sign | std::min(shift_to_nearest_even(rebiased, 13), 0x7C00U);
}

template <class T>
void write_raw(std::ostream& file, const T* data, std::size_t count) {
  file.write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(count * sizeof(T)));
}

void write_values(std::ostream& file, std::span<const float> values, StoredAs type) {
  if (type == StoredAs::f32) return write_raw(file, values.data(), values.size());
  std::vector<std::uint16_t> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), type == StoredAs::f16 ? to_f16 : to_bf16);
  write_raw(file, narrow.data(), narrow.size());
}

const char* dtype_name(StoredAs type) {
  if (type == StoredAs::f32) return "F32";
  return type == StoredAs::f16 ? "F16" : "BF16";
}

std::string safetensors_header(const std::vector<PlannedTensor>& entries) {
  std::ostringstream header;
  header << R"({"__metadata__":{"format":"pt"})";
  std::uint64_t offset = 0;
  for (const PlannedTensor& entry : entries) {
    const TinyTensor& tensor = entry.tensor;
    const std::uint64_t end = offset + entry.count() * (tensor.stored_as == StoredAs::f32 ? 4 : 2);
    header << ",\"" << tensor.name << R"(":{"dtype":")" << dtype_name(tensor.stored_as)
           << R"(","shape":[)";
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      header << (axis == 0 ? "" : ",") << tensor.shape[axis];
    }
    header << R"(],"data_offsets":[)" << offset << ',' << end << "]}";
    offset = end;
  }
  header << '}';
  while (header.tellp() % 8 != 0) header << ' ';
  return header.str();
}

void write_safetensors(std::ostream& file, std::vector<PlannedTensor> entries) {
  const std::string header = safetensors_header(entries);
  const std::uint64_t header_bytes = header.size();
  write_raw(file, &header_bytes, 1);
  file << header;

  std::vector<float> buffer(1 << 16);
  for (PlannedTensor& entry : entries) {
    write_values(file, entry.tensor.values, entry.tensor.stored_as);
    for (std::size_t left = entry.noise ? entry.count() : 0; left > 0;) {
      const std::span chunk(buffer.data(), std::min(left, buffer.size()));
      entry.noise->fill(chunk);
      write_values(file, chunk, entry.tensor.stored_as);
      left -= chunk.size();
    }
  }
}

void write_config(std::ostream& file, const TinyModel& model) {
  // Inserting leaves the caller's own keys as they are.
  std::map<std::string, std::string> config = model.config;
  config.insert({
      {"model_type", R"("gpt2")"},
      {"architectures", R"(["GPT2LMHeadModel"])"},
      {"activation_function", R"("gelu_new")"},
      {"layer_norm_epsilon", "1e-05"},
      {"n_layer", std::to_string(model.layers)},
      {"n_head", std::to_string(model.heads)},
      {"n_embd", std::to_string(model.width)},
      {"n_inner", model.inner_width != 0 ? std::to_string(model.inner_width) : "null"},
      {"n_positions", std::to_string(model.positions)},
      {"vocab_size", std::to_string(model.vocabulary)},
      {"bos_token_id", std::to_string(model.vocabulary - 1)},
      {"eos_token_id", std::to_string(model.vocabulary - 1)},
      {"tie_word_embeddings", model.untied_head ? "false" : ""},
  });
  const char* separator = "\n";
  file << '{';
  for (const auto& [key, value] : config) {
    if (value.empty()) continue;
    file << separator << "  \"" << key << "\": " << value;
    separator = ",\n";
  }
  file << "\n}\n";
}

}  // namespace

void write_model(const fs::path& folder, const TinyModel& model) {
  fs::create_directories(folder);
  std::ofstream config(folder / "config.json", std::ios::binary);
  std::ofstream vocab(folder / "vocab.json", std::ios::binary);
  std::ofstream merges(folder / "merges.txt", std::ios::binary);
  std::ofstream weights(folder / "model.safetensors", std::ios::binary);

  write_config(config, model);
  write_vocabulary(model.vocabulary, vocab, merges);
  write_safetensors(weights, all_tensors(model));

  for (std::ofstream* file : {&config, &vocab, &merges, &weights}) {
    if (!file->flush()) throw std::runtime_error("cannot write a model into " + folder.string());
  }
}

}  // namespace gpt2::test
