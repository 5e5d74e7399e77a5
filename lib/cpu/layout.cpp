#include "cpu/layout.hpp"

#include <algorithm>
#include <array>

namespace gpt2::cpu {
namespace {

static_assert(model::page_positions == kernels::page_positions);

struct WeightPlacer {
  Stage operator()(const model::Embed& stage) const {
    // A tied table is placed once, here, so it is placed as the head needs it.
    const auto& head = std::get<model::Head>(network.stages.back());
    const bool tied = head.weights.is_same_as(stage.tokens);
    model::Weight positions = stage.positions;
    positions.rows = context;
    return Embed{.tokens = loader.place(stage.tokens, arena, tied ? &head.norm : nullptr),
                 .positions = loader.place(positions, arena),
                 .to = {stage.to, stage.tokens.inputs()}};
  }

  Stage operator()(const model::Linear& stage) const {
    const model::Matrix& matrix = stage.weights.matrix;
    return Linear{.norm = stage.norm ? loader.place(*stage.norm, arena) : kernels::Norm{},
                  .matrix = loader.place(matrix, arena),
                  .bias = loader.place(stage.weights.bias, arena),
                  .from = {stage.from, matrix.inputs()},
                  .to = {stage.to, matrix.outputs()},
                  .then = then(stage.then),
                  .rows = stage.rows};
  }

  Stage operator()(const model::Attention& stage) const {
    const ModelShape& shape = network.config.shape;
    return Attention{.heads = shape.heads,
                     .scale = stage.scale,
                     .from = {stage.from, 3 * shape.width},
                     .to = {stage.to, shape.width},
                     .rows = stage.rows};
  }

  Stage operator()(const model::Head& stage) const {
    return Head{{.norm = loader.place(stage.norm, arena),
                 .matrix = loader.place(stage.weights, arena, &stage.norm),
                 .bias = nullptr,
                 .from = {stage.from, stage.weights.inputs()},
                 .to = {.width = stage.weights.outputs()},
                 .then = kernels::Then::store,
                 .rows = model::Rows::wanted}};
  }

  kernels::Then then(model::Then then) const {
    if (then == model::Then::store) return kernels::Then::store;
    if (then == model::Then::add) return kernels::Then::add;
    if (network.config.activation == model::Activation::relu) return kernels::Then::relu;
    return network.config.activation == model::Activation::gelu_erf ? kernels::Then::gelu_erf
                                                                    : kernels::Then::gelu_tanh;
  }

  const model::Network& network;
  int context;
  WeightLoader& loader;
  Arena& arena;
};

class BufferPlacer {
 public:
  BufferPlacer(Precision precision, const model::Capacity& capacity, Arena& arena, Layout& layout)
      : precision_(precision), capacity_(capacity), arena_(arena), layout_(layout) {}

  void operator()(Embed& stage) { bind(stage.to); }

  void operator()(Linear& stage) {
    most_inputs_ = std::max(most_inputs_, stage.from.width);
    bind(stage.from);
    bind(stage.to);
  }

  void operator()(Attention& stage) {
    ++layout_.layers;
    const int head_size = layout_.head_size = stage.to.width / stage.heads;
    const bool half = precision_ != Precision::f32;
    const std::uint64_t column_bytes =
        std::uint64_t{half ? 2U : 4U} * kernels::page_positions * capacity_.pages;
    // A head's pages lie together, so that a long context is read in long streams.
    stage.head_bytes = column_bytes * (head_size + round_up(head_size, kernels::lanes));
    auto* keys = arena_.take<std::byte>(stage.head_bytes * stage.heads, Use::kv).data();
    stage.first_head = {half, head_size, keys,
                        keys != nullptr ? keys + column_bytes * head_size : nullptr};
    bind(stage.from);
    bind(stage.to);
  }

  void operator()(Head& stage) {
    bind(stage.linear.from);
    layout_.logits = stage.linear.to = activations(capacity_.logit_rows, stage.linear.to.width);
  }

  void place_scratch(int threads) {
    const std::uint64_t rows = capacity_.rows;
    const std::uint64_t groups = rows * divide_up(most_inputs_, kernels::group_inputs);
    kernels::Inputs& inputs = layout_.inputs;
    if (precision_ == Precision::int8) {
      inputs.quantized = arena_.take<kernels::QuantizedGroup>(groups, Use::scratch).data();
      inputs.exact = arena_.take<float>(rows * kernels::exact_inputs, Use::scratch).data();
    } else {
      inputs.floats = arena_.take<float>(groups * kernels::group_inputs, Use::scratch).data();
    }
    layout_.scores = activations(
        threads, kernels::score_rows * round_up(capacity_.context, kernels::block_outputs));
  }

 private:
  Activations activations(int rows, int width) {
    // One vector more than whole groups: kernels may read that far, and rows that lie a multiple
    // of 4 KiB apart would share a few cache sets.
    const std::size_t stride = round_up(width, kernels::group_inputs) + kernels::lanes;
    return {.width = width,
            .data = arena_.take<float>(std::uint64_t{stride} * rows, Use::scratch).data(),
            .stride = stride};
  }

  void bind(Activations& named) {
    Activations& buffer = buffers_[static_cast<std::size_t>(named.name)];
    if (buffer.width == 0) buffer = activations(capacity_.rows, named.width);
    named.data = buffer.data;
    named.stride = buffer.stride;
  }

  Precision precision_;
  const model::Capacity& capacity_;
  Arena& arena_;
  Layout& layout_;
  std::array<Activations, model::buffer_count> buffers_ = {};
  int most_inputs_ = 0;
};

}  // namespace

std::vector<Stage> place_weights(const model::Network& network, int context, WeightLoader& loader,
                                 Arena& arena) {
  const WeightPlacer placer{network, context, loader, arena};
  std::vector<Stage> stages;
  stages.reserve(network.stages.size());
  for (const model::Stage& stage : network.stages) stages.push_back(std::visit(placer, stage));
  return stages;
}

Layout place_buffers(std::vector<Stage> stages, Precision precision, int threads,
                     const model::Capacity& capacity, Arena& arena) {
  Layout layout;
  layout.stages = std::move(stages);
  BufferPlacer placer(precision, capacity, arena, layout);
  for (Stage& stage : layout.stages) std::visit(placer, stage);
  placer.place_scratch(threads);
  return layout;
}

}  // namespace gpt2::cpu
