#include "cuda/layout.hpp"

#include <algorithm>
#include <array>

#include "cuda/blas.hpp"
#include "cuda/buckets.hpp"
#include "cuda/fused_attention.hpp"

namespace gpt2::cuda {
namespace {

using device::Half;

static_assert(model::page_positions == device::page_positions && model::max_top == device::max_top);

int largest_bucket(int rows) { return bucket_for(rows, rows); }

class Binder {
 public:
  Binder(const model::Network& network, Precision precision, const model::Capacity& capacity,
         bool cudnn, Arena& arena)
      : network_(network),
        precision_(precision),
        capacity_(capacity),
        cudnn_(cudnn),
        arena_(arena) {
    layout_.layers = network.config.shape.layers;
    layout_.agenda = Agenda(capacity, arena);
    layout_.cargo.zeros.push_back(layout_.agenda.bytes(1));
  }

  void operator()(const model::Embed& stage) {
    // A tied table is placed once, here, so it is placed as the head needs it.
    const auto& head = std::get<model::Head>(network_.stages.back());
    const bool tied = head.weights.is_same_as(stage.tokens);
    model::Weight positions = stage.positions;
    positions.rows = capacity_.context;
    layout_.body.emplace_back(
        device::Embed{.tokens = place(stage.tokens, tied ? &head.norm : nullptr),
                      .positions = place(positions),
                      .rows = layout_.agenda.rows(),
                      .to = buffer(stage.to, stage.tokens.inputs())});
  }

  void operator()(const model::Linear& stage) {
    const model::Matrix& matrix = stage.weights.matrix;
    const device::Linear linear{.norm = stage.norm ? place(*stage.norm) : device::Norm{},
                                .matrix = place(matrix, nullptr),
                                .bias = place(stage.weights.bias),
                                .then = then(stage.then),
                                .from = buffer(stage.from, matrix.inputs()),
                                .picked = nullptr,
                                .to = buffer(stage.to, matrix.outputs())};
    make_room(linear.matrix, device::padded_outputs(linear.matrix));
    layout_.body.emplace_back(linear);
  }

  void operator()(const model::Attention& stage) {
    const ModelShape& shape = network_.config.shape;
    const int head_size = network_.config.head_size();
    const int cached_size = round_up(head_size, device::cache_padding);
    const auto cache = [&] {
      const std::uint64_t bytes =
          float_bytes() * shape.heads * capacity_.pages * device::page_positions * cached_size;
      return arena_.take<std::byte>(bytes, Use::kv).data();
    };
    layout_.body.emplace_back(device::Attention{.heads = shape.heads,
                                                .head_size = head_size,
                                                .cached_size = cached_size,
                                                .pages = capacity_.pages,
                                                .half = precision_ != Precision::f32,
                                                .keys = cache(),
                                                .values = cache(),
                                                .scale = stage.scale,
                                                .rows = layout_.agenda.rows(),
                                                .tables = layout_.agenda.tables(),
                                                .from = buffer(stage.from, 3 * shape.width),
                                                .to = buffer(stage.to, shape.width)});
  }

  void operator()(const model::Head& stage) {
    const int rows = largest_bucket(capacity_.logit_rows);
    layout_.head = {.norm = place(stage.norm),
                    .matrix = place(stage.weights, &stage.norm),
                    .bias = nullptr,
                    .then = device::Then::store,
                    .from = buffer(stage.from, stage.weights.inputs()),
                    .picked = zeroed<device::Wanted>(rows, Use::other),
                    .to = activations(rows, stage.weights.outputs())};
    // The head is widened in tiles, in the room that the layers need.
    make_room(layout_.head.matrix, device::block_outputs);
    layout_.summarise = {.logits = layout_.head.to,
                         .vocabulary = stage.weights.outputs(),
                         .wanted = layout_.head.picked,
                         .to = zeroed<device::Summary>(rows, Use::scratch)};
  }

  Layout finish(const Card& card) {
    const std::uint64_t rows = capacity_.rows;
    layout_.prepared = zeroed<std::byte>(rows * most_columns_ * float_bytes(), Use::scratch);
    if (precision_ == Precision::int8) layout_.widened = arena_.take<Half>(widened_, Use::scratch);
    if (!layout_.widened.empty())
      layout_.cargo.zeros.push_back(std::as_writable_bytes(layout_.widened));
    layout_.blas_workspace = arena_.take<std::byte>(Blas::workspace_bytes(card), Use::scratch);
    if (cudnn_) {
      layout_.queries = zeroed<Half>(rows * network_.config.shape.width, Use::scratch);
      layout_.results = zeroed<Half>(rows * network_.config.shape.width, Use::scratch);
      layout_.cudnn_workspace =
          arena_.take<std::byte>(FusedAttention::workspace_bytes, Use::scratch).data();
    }
    return std::move(layout_);
  }

 private:
  std::uint64_t float_bytes() const { return precision_ == Precision::f32 ? 4 : 2; }

  template <class T>
  T* zeroed(std::uint64_t count, Use use) {
    const std::span<T> memory = arena_.take<T>(count, use);
    layout_.cargo.zeros.push_back(std::as_writable_bytes(memory));
    return memory.data();
  }

  const float* place(const model::Weight& weight) {
    const auto count =
        round_up<std::uint64_t>(std::uint64_t(weight.rows) * weight.columns, device::group_inputs);
    layout_.cargo.floats.push_back({weight, zeroed<float>(count, Use::weights)});
    return layout_.cargo.floats.back().to;
  }

  device::Norm place(const model::Norm& norm) {
    return {place(norm.gain), place(norm.bias), norm.epsilon};
  }

  device::Matrix place(const model::Matrix& source, const model::Norm* outliers_from) {
    for (const Cargo::Matrix& placed : layout_.cargo.matrices) {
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
      matrix.values = arena_.take<std::byte>(count * float_bytes(), Use::weights).data();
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
    return layout_.cargo.matrices.emplace_back(cargo).to;
  }

  /// For the operands of cuBLAS. It allows for exact inputs, as a counted matrix does not show any.
  void make_room(const device::Matrix& matrix, std::uint64_t widened_outputs) {
    const std::uint64_t columns = matrix.columns + device::exact_inputs;
    most_columns_ = std::max(most_columns_, columns);
    widened_ = std::max(widened_, widened_outputs * columns);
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
  const model::Capacity& capacity_;
  bool cudnn_;
  Arena& arena_;
  Layout layout_;
  std::array<device::Activations, model::buffer_count> buffers_ = {};
  std::uint64_t most_columns_ = 0;
  std::uint64_t widened_ = 0;
};

}  // namespace

Agenda::Agenda(const model::Capacity& capacity, Arena& arena)
    : tables_at_(rows_at + largest_bucket(capacity.rows) * sizeof(device::Row)) {
  const std::uint64_t entries =
      std::uint64_t(capacity.sequences) * divide_up(capacity.context, model::page_positions);
  start_ = arena.take<std::byte>(tables_at_ + entries * sizeof(std::int32_t), Use::other).data();
}

Layout lay_out(const model::Network& network, Precision precision, const model::Capacity& capacity,
               const Card& card, bool cudnn, Arena& arena) {
  Binder binder(network, precision, capacity, cudnn, arena);
  for (const model::Stage& stage : network.stages) std::visit(binder, stage);
  return binder.finish(card);
}

}  // namespace gpt2::cuda
