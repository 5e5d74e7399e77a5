#include "cuda/hidden_states.hpp"

#include <algorithm>

namespace gpt2::cuda {

bool LayerWalk::is_needed(std::span<const model::Row> rows, int layers) {
  return model::layers_needed(rows, layers) < layers ||
         std::ranges::any_of(rows, [](const model::Row& row) { return row.hidden != nullptr; });
}

std::uint64_t LayerWalk::floats(int rows, int width) {
  return round_up<std::uint64_t>(width, device::group_inputs) * (rows + 2);
}

bool LayerWalk::advance(Queue& queue, const Layout& layout, const Graphs& graphs) noexcept {
  const device::Activations& residual = layout.head.from;
  const device::Norm& norm = layout.head.norm;
  const std::size_t width = layout.head.matrix.inputs;
  float* gain = buffer_.data();
  float* bias = gain + width;
  float* states = bias + width;
  for (std::size_t i = 0; done_ >= 0 && i < rows_.size(); ++i) {
    model::store_hidden(rows_[i], done_, {states + i * residual.stride, width},
                        {done_ == layout.layers ? gain : nullptr, bias, norm.epsilon});
  }
  const int last = model::layers_needed(rows_, layout.layers);
  if (done_ == last) return false;

  const std::size_t layer_stages = layout.first_layer().size();
  const std::size_t first = done_ < 0 ? 0 : 1 + done_ * layer_stages;
  ++done_;
  while (done_ < last && !model::wants_hidden(rows_, done_)) ++done_;
  const auto stages = std::span(layout.body).first(1 + done_ * layer_stages).subspan(first);
  if (queue.status == cudaSuccess) queue.status = graphs.launch_directly(layout, stages, bucket_);
  queue.copy(states, std::span(residual.data, rows_.size() * residual.stride),
             cudaMemcpyDeviceToHost);
  if (done_ == layout.layers) {
    queue.copy(gain, std::span(norm.gain, width), cudaMemcpyDeviceToHost);
    queue.copy(bias, std::span(norm.bias, width), cudaMemcpyDeviceToHost);
  }
  return true;
}

}  // namespace gpt2::cuda
