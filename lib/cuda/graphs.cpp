#include "cuda/graphs.hpp"

#include <algorithm>

#include "cuda/buckets.hpp"

namespace gpt2::cuda {
namespace {

constexpr std::string_view recording = "recording the forward pass";

/// Queues stages for a number of rows.
struct Pass {
  void operator()(const device::Embed& stage) const { check(device::embed(stage, rows, stream)); }

  void operator()(const device::Linear& stage) const {
    if (rows <= device::few_rows) return check(device::multiply(stage, rows, stream));

    check(device::prepare(stage, rows, layout.prepared, stream));
    const device::Matrix& matrix = stage.matrix;
    const bool widens = matrix.format == device::Format::int8;
    const int columns = device::prepared_columns(matrix);
    const int outputs = round_up(matrix.outputs, device::block_outputs);
    const int tile = widens ? int(layout.widened.size() / columns) / device::block_outputs *
                                  device::block_outputs
                            : outputs;
    for (int first = 0; first < outputs; first += tile) {
      const int count = std::min(tile, outputs - first);
      if (widens) check(device::widen(matrix, first, count, layout.widened.data(), stream));
      session.blas().enqueue({.half = matrix.format != device::Format::f32,
                              .weights = widens ? layout.widened.data() : matrix.values,
                              .inputs = layout.prepared,
                              .outputs = count,
                              .rows = rows,
                              .columns = columns,
                              .adds = stage.then == device::Then::add,
                              .to = stage.to.data + first,
                              .to_stride = stage.to.stride});
    }
    if (stage.bias != nullptr) check(device::finish(stage, rows, stream));
  }

  void operator()(const device::Attention& stage) const {
    check(device::attend(stage, rows, stream));
    if (fused == nullptr) return;
    const device::LongRun* run = layout.agenda.long_run();
    check(device::gather_queries(stage, run, rows, layout.queries, stream));
    fused->enqueue({.queries = layout.queries,
                    .keys = stage.keys,
                    .values = stage.values,
                    .page_table = stage.tables,
                    .query_count = &run->rows,
                    .key_count = &run->positions,
                    .results = layout.results,
                    .workspace = layout.cudnn_workspace});
    check(device::scatter_results(stage, run, rows, layout.results, stream));
  }

  void body() const {
    for (const Stage& stage : layout.body) std::visit(*this, stage);
  }

  void head() const {
    (*this)(layout.head);
    check(device::summarise(layout.summarise, rows, stream));
  }

  void check(cudaError_t status) const { session.check(status, recording); }

  const Session& session;
  const Layout& layout;
  int rows;
  FusedAttention* fused;
  cudaStream_t stream = session.stream();
};

FusedAttention::Shape attention_shape(const Layout& layout, const model::Capacity& capacity) {
  const auto& stage =
      std::get<device::Attention>(*std::ranges::find_if(layout.body, [](const Stage& any) {
        return std::holds_alternative<device::Attention>(any);
      }));
  return {.heads = stage.heads,
          .head_size = stage.head_size,
          .rows = capacity.rows,
          .text_pages = divide_up(capacity.context, model::page_positions),
          .pages = capacity.pages};
}

}  // namespace

Graphs::Graphs(const Session& session, const Layout& layout, const model::Capacity& capacity,
               bool cudnn)
    : session_(session) {
  const Session::Visit visit(session);
  try {
    session.blas().use_workspace(layout.blas_workspace);
    if (cudnn) {
      fused_ =
          FusedAttention::make(session.card(), attention_shape(layout, capacity), session.stream());
    }
    const auto record_up_to = [&](Part part, int least, int most) {
      for (int rows = least; rows <= most; rows = bucket_for(rows, most) + 1) {
        record(part, bucket_for(rows, most), layout);
      }
    };
    record_up_to(Part::body, 1, capacity.rows);
    if (cudnn) record_up_to(Part::body_with_long_run, device::run_rows + 1, capacity.rows);
    record_up_to(Part::head, 1, capacity.logit_rows);
    session.check(cudaStreamSynchronize(session.stream()), recording);
  } catch (...) {
    release();
    throw;
  }
}

Graphs::~Graphs() { release(); }

void Graphs::release() noexcept {
  const Session::Visit visit(session_);
  cudaStreamSynchronize(session_.stream());
  for (const auto& [key, graph] : graphs_) {
    if (graph != nullptr) cudaGraphExecDestroy(graph);
  }
  fused_.reset();
}

void Graphs::record(Part part, int bucket, const Layout& layout) {
  cudaGraphExec_t& ready = graphs_[{part, bucket}];
  const Pass pass{session_, layout, bucket,
                  part == Part::body_with_long_run ? fused_.get() : nullptr};
  // Thread-local, so that the host's other threads may go on using CUDA.
  pass.check(cudaStreamBeginCapture(pass.stream, cudaStreamCaptureModeThreadLocal));
  std::exception_ptr failure;
  try {
    part == Part::head ? pass.head() : pass.body();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  cudaError_t status = cudaStreamEndCapture(pass.stream, &graph);
  if (status == cudaSuccess && !failure) status = cudaGraphInstantiateWithFlags(&ready, graph, 0);
  if (graph != nullptr) cudaGraphDestroy(graph);
  if (failure) std::rethrow_exception(failure);
  pass.check(status);
  pass.check(cudaGraphUpload(ready, pass.stream));
}

cudaGraphExec_t Graphs::body(int bucket, bool long_run) const noexcept {
  return graphs_.find({long_run ? Part::body_with_long_run : Part::body, bucket})->second;
}

cudaGraphExec_t Graphs::head(int bucket) const noexcept {
  return graphs_.find({Part::head, bucket})->second;
}

}  // namespace gpt2::cuda
