#include "cpu/layout.hpp"

#include <algorithm>
#include <array>

namespace gpt2::cpu {
namespace {

static_assert(model::page_positions == kernels::page_positions);

class Binder {
 public:
  Binder(const model::Network& model, Precision precision, const model::Capacity& capacity,
         WeightStore& store, Arena& arena)
      : model_(model), precision_(precision), capacity_(capacity), store_(store), arena_(arena) {}

  Stage operator()(const model::Embed& stage) {
    // A tied table is placed once, here, so it is placed as the head needs it.
    const auto& head = std::get<model::Head>(model_.stages.back());
    const bool tied = head.weights.is_same_as(stage.tokens);
    model::Weight positions = stage.positions;
    positions.rows = capacity_.context;
    return Embed{.tokens = store_.place(stage.tokens, arena_, tied ? &head.norm : nullptr),
                 .positions = store_.place(positions, arena_),
                 .to = buffer(stage.to, stage.tokens.inputs())};
  }

  Stage operator()(const model::Linear& stage) {
    const model::Matrix& matrix = stage.weights.matrix;
    most_inputs_ = std::max(most_inputs_, matrix.inputs());
    return Linear{.norm = stage.norm ? store_.place(*stage.norm, arena_) : kernels::Norm{},
                  .matrix = store_.place(matrix, arena_),
                  .bias = store_.place(stage.weights.bias, arena_),
                  .from = buffer(stage.from, matrix.inputs()),
                  .to = buffer(stage.to, matrix.outputs()),
                  .then = then(stage.then),
                  .rows = stage.rows};
  }

  Stage operator()(const model::Attention& stage) {
    const ModelShape& shape = model_.config.shape;
    const int head_size = model_.config.head_size();
    const bool half = precision_ != Precision::f32;
    const std::size_t column_bytes =
        std::size_t{half ? 2U : 4U} * kernels::page_positions * capacity_.pages;
    // A head's pages lie together, so that a long context is read in long streams.
    const std::size_t head_bytes = column_bytes * (head_size + round_up(head_size, kernels::lanes));
    auto* pages = take<std::byte>(std::uint64_t{head_bytes} * shape.heads, Use::kv);
    return Attention{.first_head = {half, head_size, pages,
                                    pages != nullptr ? pages + column_bytes * head_size : nullptr},
                     .head_bytes = head_bytes,
                     .heads = shape.heads,
                     .scale = stage.scale,
                     .from = buffer(stage.from, 3 * shape.width),
                     .to = buffer(stage.to, shape.width),
                     .rows = stage.rows};
  }

  Stage operator()(const model::Head& stage) {
    return Head{{.norm = store_.place(stage.norm, arena_),
                 .matrix = store_.place(stage.weights, arena_, &stage.norm),
                 .bias = nullptr,
                 .from = buffer(stage.from, stage.weights.inputs()),
                 .to = activations(capacity_.logit_rows, stage.weights.outputs()),
                 .then = kernels::Then::store,
                 .rows = model::Rows::wanted}};
  }

  kernels::Inputs inputs() {
    const std::uint64_t rows = capacity_.rows;
    const std::uint64_t groups = rows * divide_up(most_inputs_, kernels::group_inputs);
    kernels::Inputs inputs{};
    if (precision_ == Precision::int8) {
      inputs.quantized = take<kernels::QuantizedGroup>(groups, Use::scratch);
      inputs.exact = take<float>(rows * kernels::exact_inputs, Use::scratch);
    } else {
      inputs.floats = take<float>(groups * kernels::group_inputs, Use::scratch);
    }
    return inputs;
  }

  Activations activations(int rows, int width) {
    // One vector more than whole groups: kernels may read that far, and rows that lie a multiple
    // of 4 KiB apart would share a few cache sets.
    const std::size_t stride = round_up(width, kernels::group_inputs) + kernels::lanes;
    return {take<float>(std::uint64_t{stride} * rows, Use::scratch), stride, width};
  }

 private:
  template <class T>
  T* take(std::uint64_t count, Use use) {
    const std::span<T> memory = arena_.take<T>(count, use);
    store_.commit(std::as_writable_bytes(memory));
    return memory.data();
  }

  Activations buffer(model::Buffer name, int width) {
    Activations& buffer = buffers_[static_cast<std::size_t>(name)];
    if (buffer.width == 0) buffer = activations(capacity_.rows, width);
    return buffer;
  }

  kernels::Then then(model::Then then) const {
    if (then == model::Then::store) return kernels::Then::store;
    if (then == model::Then::add) return kernels::Then::add;
    if (model_.config.activation == model::Activation::relu) return kernels::Then::relu;
    return model_.config.activation == model::Activation::gelu_erf ? kernels::Then::gelu_erf
                                                                   : kernels::Then::gelu_tanh;
  }

  const model::Network& model_;
  Precision precision_;
  const model::Capacity& capacity_;
  WeightStore& store_;
  Arena& arena_;
  std::array<Activations, model::buffer_count> buffers_ = {};
  int most_inputs_ = 0;
};

}  // namespace

Layout lay_out(const model::Network& model, Precision precision, int threads,
               const model::Capacity& capacity, WeightStore& store, Arena& arena) {
  Binder binder(model, precision, capacity, store, arena);
  Layout layout;
  layout.stages.reserve(model.stages.size());
  for (const model::Stage& stage : model.stages) layout.stages.push_back(std::visit(binder, stage));
  layout.inputs = binder.inputs();
  layout.scores = binder.activations(
      threads, kernels::score_rows * round_up(capacity.context, kernels::block_outputs));
  layout.logits = std::get<Head>(layout.stages.back()).linear.to;
  layout.head_size = model.config.head_size();
  store.place_staging(arena);
  return layout;
}

}  // namespace gpt2::cpu
