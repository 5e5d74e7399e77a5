#include "cuda/graphs.hpp"

#include <algorithm>

#include "cuda/buckets.hpp"

namespace gpt2::cuda {
namespace {

constexpr std::string_view recording = "recording the forward pass";

/// The smallest bucket that goes through cuBLAS. Larger ones run no other kernel of ours.
constexpr int least_many_rows = 2 * device::few_rows;

/// Queues stages for a number of rows.
struct Pass {
  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, const Arguments&... arguments) const {
    if (!rehearsal || rows <= least_many_rows) check(kernel(arguments..., stream));
  }

  void operator()(const device::Embed& stage) const { launch(device::embed, stage, rows); }

  void operator()(const device::Linear& stage) const {
    if (rows <= device::few_rows) return launch(device::multiply, stage, rows);

    launch(device::prepare, stage, rows, layout.prepared);
    const device::Matrix& matrix = stage.matrix;
    const bool widens = matrix.format == device::Format::int8;
    const int columns = device::prepared_columns(matrix);
    const int outputs = device::padded_outputs(matrix);
    const int room = int(layout.widened.size() / columns);
    const int tile = widens ? room - room % device::block_outputs : outputs;
    for (int first = 0; first < outputs; first += tile) {
      const int count = std::min(tile, outputs - first);
      if (rehearsal && first > 0 && count == tile) continue;
      if (widens) launch(device::widen, matrix, first, count, layout.widened.data());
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
    if (stage.bias != nullptr) launch(device::finish, stage, rows);
  }

  void operator()(const device::Attention& stage) const {
    launch(device::attend, stage, rows);
    if (fused == nullptr) return;
    const device::LongRun* run = layout.agenda.long_run();
    launch(device::gather_queries, stage, run, rows, layout.queries);
    if (!rehearsal) {
      fused->enqueue({.queries = layout.queries,
                      .keys = stage.keys,
                      .values = stage.values,
                      .page_table = stage.tables,
                      .query_count = &run->rows,
                      .key_count = &run->positions,
                      .results = layout.results,
                      .workspace = layout.cudnn_workspace});
    }
    launch(device::scatter_results, stage, run, rows, layout.results);
  }

  void body() const {
    const std::size_t layer_stages = (layout.body.size() - 1) / layout.layers;
    const std::size_t count = rehearsal ? 1 + layer_stages : layout.body.size();
    for (const Stage& stage : std::span(layout.body).first(count)) std::visit(*this, stage);
  }

  void head() const {
    (*this)(layout.head);
    launch(device::summarise, layout.summarise, rows);
  }

  void check(cudaError_t status) const { session.check(status, recording); }

  const Session& session;
  const Layout& layout;
  int rows;
  FusedAttention* fused;
  /// Only enough to use each kernel, ours and cuBLAS's. It runs on the blank agenda.
  bool rehearsal = true;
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
  if (Session::is_exiting()) return static_cast<void>(fused_.release());
  const auto alone = Session::exclude_other_engines();
  const Session::Visit visit(session_);
  cudaStreamSynchronize(session_.stream());
  for (const auto& [key, graph] : graphs_) {
    if (graph != nullptr) cudaGraphExecDestroy(graph);
  }
  fused_.reset();
}

void Graphs::record(Part part, int bucket, const Layout& layout) {
  cudaGraphExec_t& ready = graphs_[{part, bucket}];
  Pass pass{session_, layout, bucket, part == Part::body_with_long_run ? fused_.get() : nullptr};
  const auto run = [&] { part == Part::head ? pass.head() : pass.body(); };
  // CUDA loads a kernel at its first launch, and before 12.3 it cannot do that during a capture.
  run();
  pass.rehearsal = false;

  const auto alone = Session::exclude_other_engines();
  pass.check(cudaStreamBeginCapture(pass.stream, cudaStreamCaptureModeThreadLocal));
  std::exception_ptr failure;
  try {
    run();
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

cudaError_t Graphs::launch_layers(const Layout& layout, int done, int layer,
                                  int bucket) const noexcept {
  const int layer_stages = int(layout.body.size() - 1) / layout.layers;
  Pass pass{session_, layout, bucket, nullptr};
  pass.rehearsal = false;
  try {
    for (int i = done < 0 ? 0 : 1 + done * layer_stages; i <= layer * layer_stages; ++i) {
      std::visit(pass, layout.body[i]);
    }
    return cudaSuccess;
  } catch (...) {
    // A fault of the card's shows in the stream. cuBLAS's own failures do not.
    const cudaError_t status = cudaStreamSynchronize(pass.stream);
    return status != cudaSuccess ? status : cudaErrorInvalidValue;
  }
}

}  // namespace gpt2::cuda
