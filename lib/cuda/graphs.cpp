#include "cuda/graphs.hpp"

#include <algorithm>
#include <iterator>
#include <limits>

namespace gpt2::cuda {
namespace {

/// Larger batches take the route for this many rows, since timing a slow route on them takes long.
constexpr int most_timed_rows = 128;
/// A later route must take at most this share of the time, so that noise seldom changes the choice.
constexpr float clear_lead = 0.9F;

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

std::vector<Stage> products_of(const Layout& layout, RouteTable::For part) {
  if (part == RouteTable::For::head) return {layout.head};
  std::vector<Stage> products;
  std::ranges::copy_if(layout.first_layer(), std::back_inserter(products), [](const Stage& stage) {
    return std::holds_alternative<device::Linear>(stage);
  });
  return products;
}

}  // namespace

Route RouteTable::choose(const Session& session, const Layout& layout, const FastPaths& paths,
                         For part, int rows) {
  rows = std::min(rows, most_timed_rows);
  const std::vector<Route> routes = routes_for(rows, paths);
  if (!paths.timed || routes.size() == 1) return routes.front();
  const std::lock_guard lock(mutex_);
  if (const auto known = fastest_.find({part, rows}); known != fastest_.end()) {
    return known->second;
  }

  const std::vector<Stage> products = products_of(layout, part);
  Route fastest = routes.front();
  float least = std::numeric_limits<float>::infinity();
  for (const Route route : routes) {
    const float time = session.microseconds(Pass{session, layout, rows, route}.record(products));
    if (time >= clear_lead * least) continue;
    least = time;
    fastest = route;
  }
  return fastest_[{part, rows}] = fastest;
}

Graphs::Graphs(const Session& session, const Layout& layout, const model::Capacity& capacity,
               const FastPaths& paths, RouteTable& routes)
    : session_(session) {
  const Session::Visit visit(session);
  const auto record = [&](Part part, std::span<const Stage> stages, int least, int most) {
    FusedAttention* fused = part == Part::body_with_long_run ? fused_.get() : nullptr;
    const auto timed = part == Part::head ? RouteTable::For::head : RouteTable::For::layers;
    for (int rows = least; rows <= most; ++rows) {
      rows = bucket_for(rows, most);
      const Route route = routes.choose(session, layout, paths, timed, rows);
      if (part == Part::body) routes_[rows] = route;
      const Pass pass{session, layout, rows, route, fused};
      graphs_.emplace(std::pair(part, rows), pass.record(stages));
    }
  };
  try {
    session.blas().use_workspace(layout.blas_workspace);
    record(Part::body, layout.body, 1, capacity.rows);
    record(Part::head, std::vector<Stage>{layout.head, layout.summarise}, 1, capacity.logit_rows);
    if (paths.cudnn) {
      fused_ =
          FusedAttention::make(session.card(), attention_shape(layout, capacity), session.stream());
      // cuDNN's rehearsals need a valid run.
      const device::LongRun run = {.first_row = 0, .rows = 1, .positions = 1, .unused = 0};
      session.copy(layout.agenda.long_run(), std::as_bytes(std::span(&run, 1)));
      record(Part::body_with_long_run, layout.body, device::run_rows + 1, capacity.rows);
    }
    session.check(device::draw({}, 1, device::load_only), "loading its kernels");
    session.check(cudaStreamSynchronize(session.stream()), "recording the forward pass");
  } catch (...) {
    release();
    throw;
  }
}

Graphs::~Graphs() { release(); }

/// The graphs go first, since they may hold cuDNN's kernels.
void Graphs::release() noexcept {
  graphs_.clear();
  if (Session::is_exiting()) return static_cast<void>(fused_.release());
  const auto alone = Session::exclude_other_engines();
  const Session::Visit visit(session_);
  cudaStreamSynchronize(session_.stream());
  fused_.reset();
}

cudaGraphExec_t Graphs::body(int bucket, bool long_run) const noexcept {
  return graphs_.find({long_run ? Part::body_with_long_run : Part::body, bucket})->second.get();
}

cudaGraphExec_t Graphs::head(int bucket) const noexcept {
  return graphs_.find({Part::head, bucket})->second.get();
}

cudaError_t Graphs::launch_directly(const Layout& layout, std::span<const Stage> stages,
                                    int bucket) const noexcept {
  const Pass pass{session_, layout, bucket, routes_.find(bucket)->second};
  try {
    for (const Stage& stage : stages) std::visit(pass, stage);
    return cudaSuccess;
  } catch (...) {
    // The stream reports a fault of the card, but not a failure inside cuBLAS.
    const cudaError_t status = cudaStreamSynchronize(session_.stream());
    return status != cudaSuccess ? status : cudaErrorInvalidValue;
  }
}

}  // namespace gpt2::cuda
