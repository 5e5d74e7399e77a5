#include "cuda/layout.hpp"

#include <algorithm>
#include <array>

#include "cuda/blas.hpp"
#include "cuda/fused_attention.hpp"

namespace gpt2::cuda {
namespace {

using device::Half;

static_assert(model::page_positions == device::page_positions && model::max_top == device::max_top);

/// Room in the lists for each row's biases and excluded tokens. A batch's rows share it.
constexpr int bias_words = 1024;

int largest_bucket(int rows) { return bucket_for(rows, rows); }

std::uint64_t float_bytes(Precision precision) { return precision == Precision::f32 ? 4 : 2; }

class WeightPlacer {
 public:
  WeightPlacer(const model::Network& network, int context, Arena& arena, PlacedWeights& placed)
      : network_(network),
        precision_(placed.precision),
        context_(context),
        arena_(arena),
        placed_(placed) {}

  void operator()(const model::Embed& stage) {
    // A tied table is placed only once, so it must have the exact inputs that the head needs.
    const auto& head = std::get<model::Head>(network_.stages.back());
    const bool tied = head.weights.is_same_as(stage.tokens);
    model::Weight positions = stage.positions;
    positions.rows = context_;
    device::Embed embed{};
    embed.tokens = place(stage.tokens, tied ? &head.norm : nullptr);
    embed.positions = place(positions);
    placed_.body.emplace_back(embed);
    placed_.wiring.push_back({stage.to, stage.to});
  }

  void operator()(const model::Linear& stage) {
    device::Linear linear{};
    if (stage.norm) linear.norm = place(*stage.norm);
    linear.matrix = place(stage.weights.matrix, nullptr);
    linear.bias = place(stage.weights.bias);
    linear.then = then(stage.then);
    placed_.body.emplace_back(linear);
    placed_.wiring.push_back({stage.from, stage.to});
  }

  void operator()(const model::Attention& stage) {
    device::Attention attention{};
    attention.heads = placed_.shape.heads;
    attention.head_size = network_.config.head_size();
    attention.cached_size = round_up(attention.head_size, device::cache_padding);
    attention.half = precision_ != Precision::f32;
    attention.scale = stage.scale;
    placed_.body.emplace_back(attention);
    placed_.wiring.push_back({stage.from, stage.to});
  }

  void operator()(const model::Head& stage) {
    placed_.head.norm = place(stage.norm);
    placed_.head.matrix = place(stage.weights, &stage.norm);
    placed_.head.then = device::Then::store;
    placed_.wiring.push_back({stage.from, stage.from});
  }

 private:
  const float* place(const model::Weight& weight) {
    const auto count =
        round_up<std::uint64_t>(std::uint64_t(weight.rows) * weight.columns, device::group_inputs);
    const std::span<float> memory = arena_.take<float>(count, Use::weights);
    placed_.cargo.zeros.push_back(std::as_writable_bytes(memory));
    placed_.cargo.floats.push_back({weight, memory.data()});
    return placed_.cargo.floats.back().to;
  }

  device::Norm place(const model::Norm& norm) {
    return {place(norm.gain), place(norm.bias), norm.epsilon};
  }

  device::Matrix place(const model::Matrix& source, const model::Norm* outliers_from) {
    for (const Cargo::Matrix& placed : placed_.cargo.matrices) {
      if (placed.source.is_same_as(source)) return placed.to;
    }
    Cargo::Matrix cargo{.source = source, .gains = {}, .to = {}};
    device::Matrix& matrix = cargo.to;
    matrix.inputs = source.inputs();
    matrix.outputs = source.outputs();
    matrix.columns = round_up(matrix.inputs, device::group_inputs);
    const std::uint64_t outputs = device::padded_outputs(matrix);
    const std::uint64_t count = outputs * matrix.columns;
    if (precision_ != Precision::int8) {
      matrix.format = precision_ == Precision::f16 ? device::Format::f16 : device::Format::f32;
      matrix.values = arena_.take<std::byte>(count * float_bytes(precision_), Use::weights).data();
    } else {
      matrix.format = device::Format::int8;
      matrix.values = arena_.take<std::byte>(count, Use::weights).data();
      matrix.scales = arena_.take<Half>(count / device::group_inputs, Use::weights).data();
      if (outliers_from != nullptr) {
        cargo.gains = outliers_from->gain;
        matrix.exact = arena_.take<Half>(outputs * device::exact_inputs, Use::weights).data();
        matrix.exact_from = arena_.take<std::int32_t>(device::exact_inputs, Use::weights).data();
      }
    }
    return placed_.cargo.matrices.emplace_back(cargo).to;
  }

  device::Then then(model::Then then) const {
    if (then == model::Then::store) return device::Then::store;
    if (then == model::Then::add) return device::Then::add;
    const model::Activation activation = network_.config.activation;
    if (activation == model::Activation::relu) return device::Then::relu;
    return activation == model::Activation::gelu_erf ? device::Then::gelu_erf
                                                     : device::Then::gelu_tanh;
  }

  const model::Network& network_;
  Precision precision_;
  int context_;
  Arena& arena_;
  PlacedWeights& placed_;
};

class BufferPlacer {
 public:
  using Wiring = PlacedWeights::Wiring;

  BufferPlacer(const PlacedWeights& weights, const model::Capacity& capacity,
               const FastPaths& paths, Arena& arena, Layout& layout)
      : width_(weights.shape.width),
        precision_(weights.precision),
        capacity_(capacity),
        paths_(paths),
        arena_(arena),
        layout_(layout),
        handoff_(place_handoff(weights)) {}

  void bind(device::Embed& stage, Wiring wiring) {
    stage.rows = layout_.agenda.rows();
    stage.to = buffer(wiring.to, width_);
  }

  void bind(device::Linear& stage, Wiring wiring) {
    stage.from = buffer(wiring.from, stage.matrix.inputs);
    stage.to = buffer(wiring.to, stage.matrix.outputs);
    stage.handoff = handoff_;
    make_room(stage.matrix, device::padded_outputs(stage.matrix));
  }

  void bind(device::Attention& stage, Wiring wiring) {
    const std::uint64_t bytes = float_bytes(precision_) * stage.heads * capacity_.pages *
                                device::page_positions * stage.cached_size;
    stage.pages = capacity_.pages;
    for (void** cache : {&stage.keys, &stage.values}) {
      const std::span<std::byte> memory = arena_.take<std::byte>(bytes, Use::kv);
      // cuDNN's rehearsals read the first layer's cache.
      if (paths_.cudnn && is_first_layer_) layout_.zeros.push_back(memory);
      *cache = memory.data();
    }
    is_first_layer_ = false;
    stage.rows = layout_.agenda.rows();
    stage.lists = layout_.agenda.lists();
    stage.from = buffer(wiring.from, 3 * width_);
    stage.to = buffer(wiring.to, width_);
    const int spans = divide_up(capacity_.context, paths_.part_positions);
    stage.parts = paths_.split_attention ? std::min(spans, device::max_attention_parts) : 1;
    stage.part_positions = paths_.part_positions;
    stage.handoff = handoff_;
  }

  /// Binds the head too, whose logits it reads.
  void bind(device::Summarise& stage, Wiring wiring) {
    const int rows = largest_bucket(capacity_.logit_rows);
    device::Linear& head = layout_.head;
    head.from = buffer(wiring.from, width_);
    head.picked = zeroed<device::Wanted>(rows, Use::other);
    head.to = activations(rows, head.matrix.outputs);
    head.handoff = handoff_;
    // The head is widened a slice at a time, in the room that the layers need.
    make_room(head.matrix, device::block_outputs);
    stage = {.logits = head.to,
             .vocabulary = head.matrix.outputs,
             .wanted = head.picked,
             .rows = layout_.agenda.rows(),
             .lists = layout_.agenda.lists(),
             .scratch = activations(rows, capacity_.context),
             .to = zeroed<device::Summary>(rows, Use::scratch)};
  }

  void place_scratch() {
    const std::uint64_t rows = largest_bucket(capacity_.rows);
    layout_.prepared = zeroed<float>(rows * most_columns_, Use::scratch);
    if (precision_ != Precision::f32) {
      layout_.widened = arena_.take<std::byte>(widened_bytes_, Use::scratch);
      layout_.zeros.push_back(layout_.widened);
    }
    layout_.blas_workspace = arena_.take<std::byte>(Blas::workspace_bytes, Use::scratch);
    if (!paths_.cudnn) return;
    layout_.queries = zeroed<Half>(rows * width_, Use::scratch);
    layout_.results = zeroed<Half>(rows * width_, Use::scratch);
    layout_.cudnn_workspace =
        arena_.take<std::byte>(FusedAttention::workspace_bytes, Use::scratch).data();
  }

 private:
  template <class T>
  T* zeroed(std::uint64_t count, Use use) {
    const std::span<T> memory = arena_.take<T>(count, use);
    layout_.zeros.push_back(std::as_writable_bytes(memory));
    return memory.data();
  }

  /// Kernels run one after another, so they all share it.
  device::Handoff place_handoff(const PlacedWeights& weights) {
    const std::uint64_t rows = std::min(largest_bucket(capacity_.rows), device::tile_rows);
    const std::uint64_t heads =
        std::min<std::uint64_t>(rows, device::few_rows) * weights.shape.heads;
    const int cached_size = round_up(width_ / weights.shape.heads, device::cache_padding);
    std::uint64_t floats =
        heads * device::max_attention_parts * device::attention_part_floats(cached_size);
    const auto make_room_for = [&](const device::Matrix& matrix) {
      const int parts = device::tile_parts(matrix);
      if (parts > 1) floats = std::max(floats, rows * parts * device::padded_outputs(matrix));
    };
    make_room_for(weights.head.matrix);
    for (const Stage& stage : weights.body) {
      if (const auto* linear = std::get_if<device::Linear>(&stage)) make_room_for(linear->matrix);
    }
    return {arena_.take<float>(floats, Use::scratch).data(),
            zeroed<unsigned>(std::max<std::uint64_t>(heads, device::ample_blocks), Use::scratch)};
  }

  /// Room for cuBLAS's operands: so many outputs in f16, and at least one block of them in f32. It
  /// allows for exact inputs, since a matrix that is only counted does not show whether it has any.
  void make_room(const device::Matrix& matrix, int outputs) {
    const std::uint64_t columns = matrix.columns + device::exact_inputs;
    most_columns_ = std::max(most_columns_, columns);
    const std::uint64_t halves = columns * std::max(outputs, 2 * device::block_outputs);
    widened_bytes_ = std::max(widened_bytes_, halves * sizeof(Half));
  }

  device::Activations activations(int rows, int width) {
    const std::size_t stride = round_up(width, device::group_inputs);
    return {zeroed<float>(std::uint64_t{stride} * rows, Use::scratch), stride};
  }

  device::Activations buffer(model::Buffer name, int width) {
    device::Activations& buffer = buffers_[static_cast<std::size_t>(name)];
    if (buffer.stride == 0) buffer = activations(largest_bucket(capacity_.rows), width);
    return buffer;
  }

  int width_;
  Precision precision_;
  const model::Capacity& capacity_;
  const FastPaths& paths_;
  Arena& arena_;
  Layout& layout_;
  device::Handoff handoff_;
  bool is_first_layer_ = true;
  std::array<device::Activations, model::buffer_count> buffers_ = {};
  std::uint64_t most_columns_ = 0;
  std::uint64_t widened_bytes_ = 0;
};

}  // namespace

Agenda::Agenda(const model::Capacity& capacity, int vocabulary, Arena& arena)
    : odds_at_(rows_at + largest_bucket(capacity.rows) * sizeof(device::Row)),
      lists_at_(round_up<std::size_t>(odds_at_ + capacity.sequences * sizeof(device::Odds), 16)) {
  const std::size_t table_words = divide_up(capacity.context, model::page_positions);
  const std::size_t control_words = capacity.context + divide_up(vocabulary, 32) + bias_words;
  list_room_ = capacity.sequences * table_words + capacity.logit_rows * control_words;
  start_ = arena.take<std::byte>(lists_at_ + list_room_ * sizeof(std::int32_t), Use::other).data();
}

PlacedWeights place_weights(const model::Network& network, Precision precision, int context,
                            Arena& arena) {
  PlacedWeights placed{network.config.shape, precision};
  WeightPlacer placer(network, context, arena, placed);
  for (const model::Stage& stage : network.stages) std::visit(placer, stage);
  return placed;
}

Layout place_buffers(const PlacedWeights& weights, const model::Capacity& capacity,
                     const FastPaths& paths, Arena& arena) {
  Layout layout;
  layout.agenda = Agenda(capacity, weights.shape.vocabulary, arena);
  layout.zeros.push_back(layout.agenda.bytes(layout.agenda.list_room()));
  layout.body = weights.body;
  layout.layers = weights.shape.layers;
  layout.head = weights.head;

  BufferPlacer placer(weights, capacity, paths, arena, layout);
  for (std::size_t i = 0; i < layout.body.size(); ++i) {
    std::visit([&](auto& stage) { placer.bind(stage, weights.wiring[i]); }, layout.body[i]);
  }
  placer.bind(layout.summarise, weights.wiring.back());
  placer.place_scratch();
  return layout;
}

}  // namespace gpt2::cuda
