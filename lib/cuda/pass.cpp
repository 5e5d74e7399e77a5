#include "cuda/pass.hpp"

#include <algorithm>

namespace gpt2::cuda {
namespace {

template <class Kernel, class... Arguments>
void launch(const Pass& pass, Kernel kernel, const Arguments&... arguments) {
  cudaStream_t stream = pass.is_rehearsal ? device::load_only : pass.session.stream();
  pass.session.check(kernel(arguments..., stream), "recording the forward pass");
}

/// Weights that cuBLAS cannot read as they are stored are widened, as many outputs at a time as
/// fit.
void multiply_with_cublas(const Pass& pass, const device::Linear& stage) {
  const device::Matrix& matrix = stage.matrix;
  const bool half = pass.route == Route::cublas_f16;
  const device::Operand inputs{pass.layout.prepared, half};
  const device::Operand widened{pass.layout.widened.data(), half};
  const bool widens = matrix.format != (half ? device::Format::f16 : device::Format::f32);
  const int columns = device::prepared_columns(matrix);
  const int outputs = device::padded_outputs(matrix);
  const int room = int(pass.layout.widened.size() / (half ? 2 : 4) / columns);
  const int slice = widens ? room - room % device::block_outputs : outputs;

  launch(pass, device::prepare, stage, pass.rows, inputs);
  for (int first = 0; first < outputs; first += slice) {
    const int count = std::min(slice, outputs - first);
    if (pass.is_rehearsal && first > 0 && count == slice) continue;
    if (widens) launch(pass, device::widen, matrix, first, count, widened);
    pass.session.blas().enqueue({.half = half,
                                 .weights = widens ? widened.data : matrix.values,
                                 .inputs = inputs.data,
                                 .outputs = count,
                                 .rows = pass.rows,
                                 .columns = columns,
                                 .adds = stage.then == device::Then::add,
                                 .to = stage.to.data + first,
                                 .to_stride = stage.to.stride});
  }
  if (stage.bias != nullptr) launch(pass, device::finish, stage, pass.rows);
}

}  // namespace

void Pass::operator()(const device::Embed& stage) const {
  launch(*this, device::embed, stage, rows);
}

void Pass::operator()(const device::Linear& stage) const {
  if (route == Route::few_rows) return launch(*this, device::multiply_few_rows, stage, rows);
  if (route == Route::tiles) return launch(*this, device::multiply_tiles, stage, rows);
  multiply_with_cublas(*this, stage);
}

void Pass::operator()(const device::Attention& stage) const {
  launch(*this, device::attend, stage, rows);
  if (fused == nullptr) return;
  const device::LongRun* run = layout.agenda.long_run();
  launch(*this, device::gather_queries, stage, run, rows, layout.queries);
  fused->enqueue({.queries = layout.queries,
                  .keys = stage.keys,
                  .values = stage.values,
                  .page_table = stage.lists,
                  .query_count = &run->rows,
                  .key_count = &run->positions,
                  .results = layout.results,
                  .workspace = layout.cudnn_workspace});
  launch(*this, device::scatter_results, stage, run, rows, layout.results);
}

void Pass::operator()(const device::Summarise& stage) const {
  launch(*this, device::summarise, stage, rows);
}

Session::Graph Pass::record(std::span<const Stage> stages) const {
  // CUDA loads a kernel when it is first used, and before 12.3 it cannot do that during a capture.
  // The later layers use the same kernels as the first.
  Pass rehearsal = *this;
  rehearsal.is_rehearsal = true;
  for (const Stage& stage :
       stages.first(std::min(stages.size(), 1 + layout.first_layer().size()))) {
    std::visit(rehearsal, stage);
  }
  return session.record([&] {
    for (const Stage& stage : stages) std::visit(*this, stage);
  });
}

}  // namespace gpt2::cuda
