#include "load/convert/parts.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "cpu/backend.hpp"
#include "cpu/row_reader.hpp"
#include "formats/weights/converted_format.hpp"
#include "kernels/cpu/simd/scalar.hpp"

namespace gpt2::load {
namespace {

namespace converted = formats::converted;
using formats::Type;
using Kind = Part::Kind;

constexpr int strip_rows = 256;
static_assert(converted::block_outputs == kernels::block_outputs &&
              converted::group_inputs == kernels::group_inputs &&
              converted::exact_inputs == kernels::exact_inputs);

Precision precision_of(const Part& part, Precision precision) {
  return part.kind == Kind::matrix ? precision : Precision::f32;
}

/// Whether the source's rows are the columns of the float tensor to be written.
bool is_turned(const Part& part) {
  return part.source.row_per_output != (part.kind == Kind::matrix);
}

std::string name_of(const Part& part, std::string_view suffix) {
  return std::string(part.name).append(suffix);
}

/// Some rows of the float tensor to be written, from row `first` on.
std::vector<float> read_strip(const Part& part, int first, int rows, Precision precision) {
  const model::Weight& weight = part.source.weight;
  const std::size_t columns = is_turned(part) ? weight.rows : weight.columns;
  std::vector<float> strip(rows * columns);
  if (!is_turned(part)) {
    weight.read(first, 0, strip, precision);
    return strip;
  }
  std::vector<float> piece(rows);
  for (int column = 0; column < weight.rows; ++column) {
    weight.read(column, first, piece, precision);
    for (int row = 0; row < rows; ++row) strip[row * columns + column] = piece[row];
  }
  return strip;
}

void write_floats(const Part& part, Precision precision, Writer& writer,
                  const std::function<void()>& after_chunk) {
  const int rows = is_turned(part) ? part.source.weight.columns : part.source.weight.rows;
  for (int first = 0; first < rows; first += strip_rows) {
    const auto strip = read_strip(part, first, std::min(strip_rows, rows - first), precision);
    if (precision == Precision::f32) {
      writer.append(part.name, strip);
    } else {
      std::vector<std::uint16_t> halves(strip.size());
      std::ranges::transform(strip, halves.begin(), kernels::portable::to_half);
      writer.append(part.name, halves);
    }
    after_chunk();
  }
}

void write_int8(const Part& part, Writer& writer, const std::function<void()>& after_chunk) {
  const model::Matrix& source = part.source;
  cpu::RowReader reader(cpu::choose_kernels(), source, Precision::int8,
                        part.gains ? &*part.gains : nullptr);
  if (part.gains) {
    writer.append(name_of(part, converted::exact_inputs_suffix), reader.exact_inputs());
  }

  for (int first = 0; first < source.outputs(); first += kernels::block_outputs) {
    const model::Int8Rows rows = reader.next();
    const int unpadded = std::min(rows.count, source.outputs() - first);
    for (const std::span<const std::byte> bytes : {rows.values, rows.scales, rows.exact}) {
      writer.append_bytes(part.name, bytes.first(bytes.size() / rows.count * unpadded));
    }
    after_chunk();
  }
}

}  // namespace

[[gnu::cold]] std::vector<Part> parts_of(const model::Weights& weights) {
  std::vector<Part> parts;
  const auto add_norm = [&](const std::string& name, const model::Norm& norm) {
    parts.push_back({name + ".weight", Kind::vector, {norm.gain}});
    parts.push_back({name + ".bias", Kind::vector, {norm.bias}});
  };
  const auto add_affine = [&](const std::string& name, const model::Affine& affine) {
    parts.push_back({name + ".weight", Kind::matrix, affine.matrix});
    parts.push_back({name + ".bias", Kind::vector, {affine.bias}});
  };

  const bool tied = weights.head.is_same_as(weights.tokens);
  if (!tied) parts.push_back({"wte.weight", Kind::matrix, weights.tokens});
  parts.push_back(
      {tied ? "wte.weight" : "lm_head.weight", Kind::matrix, weights.head, weights.ln_f.gain});
  parts.push_back({"wpe.weight", Kind::positions, {weights.positions}});
  for (std::size_t index = 0; index < weights.layers.size(); ++index) {
    const model::Layer& layer = weights.layers[index];
    const std::string name = fmt::format("h.{}.", index);
    add_norm(name + "ln_1", layer.ln_1);
    add_affine(name + "attn.c_attn", layer.c_attn);
    add_affine(name + "attn.c_proj", layer.attn_proj);
    add_norm(name + "ln_2", layer.ln_2);
    add_affine(name + "mlp.c_fc", layer.c_fc);
    add_affine(name + "mlp.c_proj", layer.mlp_proj);
  }
  add_norm("ln_f", weights.ln_f);
  return parts;
}

[[gnu::cold]] std::vector<TensorHeader> tensors_of(const Part& part, Precision precision) {
  const model::Weight& weight = part.source.weight;
  precision = precision_of(part, precision);
  std::vector<TensorHeader> tensors;
  const auto add = [&](std::string_view suffix, Type type, std::vector<std::int64_t> shape) {
    tensors.push_back({name_of(part, suffix), type, std::move(shape)});
  };

  if (part.kind == Kind::vector) {
    add("", Type::f32, {weight.columns});
  } else if (precision != Precision::int8) {
    std::vector<std::int64_t> shape = {weight.rows, weight.columns};
    if (is_turned(part)) std::swap(shape[0], shape[1]);
    add("", precision == Precision::f16 ? Type::f16 : Type::f32, std::move(shape));
  } else {
    const int outputs = part.source.outputs();
    const int groups = divide_up(part.source.inputs(), converted::group_inputs);
    add("", Type::u8, {outputs * converted::int8_row_bytes(groups, part.gains.has_value())});
    if (part.gains) add(converted::exact_inputs_suffix, Type::i32, {converted::exact_inputs});
  }
  return tensors;
}

void write_part(const Part& part, Precision precision, Writer& writer,
                const std::function<void()>& after_chunk) {
  precision = precision_of(part, precision);
  if (precision == Precision::int8) return write_int8(part, writer, after_chunk);
  write_floats(part, precision, writer, after_chunk);
}

}  // namespace gpt2::load
