// The one file that includes cudnn-frontend, which is slow to compile.
#include "cuda/fused_attention_cudnn.hpp"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define NV_CUDNN_FRONTEND_DISABLE_LOGGING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
// The host may hold another version, and the linker would mix their inline functions.
#define cudnn_frontend gpt2_cudnn_frontend  // NOLINT(readability-identifier-naming)
#include <cudnn_frontend.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/failure.hpp"
#include "cuda/libraries.hpp"
#include "model/backend.hpp"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace gpt2::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::DataType_t;
using frontend::graph::Graph;
using Shape = FusedAttention::Shape;

constexpr std::int64_t page_positions = model::page_positions;
/// The first version with paged caches and a causal mask for any number of queries.
constexpr std::size_t oldest_version = 91002;

enum Operand : std::int64_t {
  queries = 1,
  keys,
  values,
  key_pages,
  value_pages,
  query_count,
  key_count,
  results
};

void load_cudnn() {
  static std::once_flag once;
  void* const library = open_cudnn().handle();
  std::call_once(once, [&] { frontend::cudnn_dlhandle = library; });
  if (frontend::detail::get_backend_version() < oldest_version) {
    fail(ErrorCode::device,
         "cuDNN {} is too old for paged attention\n  install 9.10.2 or later, or leave cuDNN off",
         frontend::detail::get_backend_version_string());
  }
}

/// cuDNN's report runs to a paragraph for each kernel that it turned down.
std::string explain(const std::string& report) {
  if (report.find("RUNTIME_PREREQUISITE_MISSING") != std::string::npos) {
    return "it could not load NVRTC or the driver\n"
           "  put the CUDA toolkit's NVRTC on the library path, or leave cuDNN off";
  }
  return report.substr(0, std::min(report.find('\n'), report.find(" for _"))) +
         "\n  leave cuDNN off; CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr make it say more";
}

/// cudnn-frontend reports some failures as values and others as exceptions.
template <class Call>
void attempt(const Card& card, std::string_view doing, const Call& call) {
  std::string cause;
  try {
    auto status = call();
    if (status.is_good()) return;
    cause = status.get_message();
  } catch (const std::runtime_error& error) {
    cause = error.what();
  }
  fail(ErrorCode::device, "cuDNN {} failed on {} while {}: {}",
       frontend::detail::get_backend_version_string(), card.description, doing, explain(cause));
}

void describe_attention(Graph& graph, const Shape& shape) {
  const std::int64_t heads = shape.heads, size = shape.head_size, rows = shape.rows;
  const std::int64_t pages = shape.pages, text_pages = shape.text_pages;
  const auto input = [&](Operand id, DataType_t type, const std::vector<std::int64_t>& extents,
                         const std::vector<std::int64_t>& strides) {
    return graph.tensor(frontend::graph::Tensor_attributes()
                            .set_uid(id)
                            .set_data_type(type)
                            .set_alignment(type == DataType_t::INT32 ? 4 : 16)
                            .set_dim(extents)
                            .set_stride(strides));
  };
  // cuDNN's axes are text (or page), head, position and channel, whatever the order in memory.
  const std::vector<std::int64_t> row_extents{1, heads, rows, size};
  const std::vector<std::int64_t> row_strides{rows * heads * size, size, heads * size, 1};
  const auto cache = [&](Operand id) {
    return input(id, DataType_t::HALF, {pages, heads, page_positions, size},
                 {page_positions * size, pages * page_positions * size, size, 1});
  };
  const auto integers = [&](Operand id, std::int64_t count) {
    return input(id, DataType_t::INT32, {1, 1, count, 1}, {count, count, 1, 1});
  };

  graph.set_io_data_type(DataType_t::HALF)
      .set_intermediate_data_type(DataType_t::FLOAT)
      .set_compute_data_type(DataType_t::FLOAT);
  frontend::graph::SDPA_attributes attention;
  attention.set_generate_stats(false)
      .set_padding_mask(true)
      .set_seq_len_q(integers(query_count, 1))
      .set_seq_len_kv(integers(key_count, 1))
      .set_diagonal_alignment(frontend::DiagonalAlignment_t::BOTTOM_RIGHT)
      .set_diagonal_band_right_bound(0)
      .set_paged_attention_k_table(integers(key_pages, text_pages))
      .set_paged_attention_v_table(integers(value_pages, text_pages))
      .set_paged_attention_max_seq_len_kv(static_cast<int>(text_pages * page_positions));
  const auto outputs = graph.sdpa(input(queries, DataType_t::HALF, row_extents, row_strides),
                                  cache(keys), cache(values), attention);
  outputs[0]->set_output(true).set_uid(results).set_dim(row_extents).set_stride(row_strides);
}

/// `handle` is null if the graph has been given a description of the card.
void compile_attention(Graph& graph, const Card& card, const Shape& shape, cudnnHandle_t handle) {
  // Without these two, the frontend would load a second CUDA runtime, which may print.
  graph.set_sm_version(card.capability);
  graph.set_cuda_graph_retention(frontend::CudaGraphRetention_t::NONE);

  attempt(card,
          fmt::format("checking attention for {} heads of size {}", shape.heads, shape.head_size),
          [&] {
            describe_attention(graph, shape);
            auto status = graph.validate();
            return status.is_good() ? graph.build_operation_graph(handle) : status;
          });
  attempt(card,
          fmt::format("looking for an attention kernel that needs at most {} MiB of workspace",
                      FusedAttention::workspace_bytes >> 20),
          [&] {
            auto status = graph.create_execution_plans(
                {frontend::HeurMode_t::A, frontend::HeurMode_t::FALLBACK});
            graph.deselect_workspace_greater_than(FusedAttention::workspace_bytes);
            if (status.is_good()) status = graph.check_support();
            return status.is_good() ? graph.build_plans() : status;
          });
}

frontend::error_t status_of(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return {};
  return {frontend::error_code_t::CUDNN_BACKEND_API_FAILED,
          frontend::detail::get_error_string(status)};
}

class CudnnAttention final : public FusedAttention {
 public:
  CudnnAttention(const Card& card, const Shape& shape, cudaStream_t stream) : card_(card) {
    attempt(card, "starting", [&] {
      cudnnHandle_t handle = nullptr;
      const cudnnStatus_t status = frontend::detail::create_handle(&handle);
      if (status != CUDNN_STATUS_SUCCESS) return status_of(status);
      handle_.reset(handle);
      return status_of(frontend::detail::set_stream(handle, stream));
    });
    compile_attention(graph_, card, shape, handle_.get());
  }

  void enqueue(const Operands& operands) override {
    const auto bind = [](Operand id, const void* address) {
      return std::pair<const std::int64_t, void*>(id, const_cast<void*>(address));
    };
    std::unordered_map<std::int64_t, void*> addresses{
        bind(queries, operands.queries),        bind(keys, operands.keys),
        bind(values, operands.values),          bind(key_pages, operands.page_table),
        bind(value_pages, operands.page_table), bind(query_count, operands.query_count),
        bind(key_count, operands.key_count),    bind(results, operands.results)};
    attempt(card_, "queueing attention",
            [&] { return graph_.execute(handle_.get(), addresses, operands.workspace); });
  }

 private:
  Card card_;
  std::unique_ptr<cudnnContext, decltype(&frontend::detail::destroy_handle)> handle_{
      nullptr, frontend::detail::destroy_handle};
  Graph graph_;
};

}  // namespace

std::unique_ptr<FusedAttention> make_cudnn_attention(const Card& card, const Shape& shape,
                                                     CUstream_st* stream) {
  load_cudnn();
  return std::make_unique<CudnnAttention>(card, shape, stream);
}

std::uint64_t plan_cudnn_attention(const Card& card, const Shape& shape,
                                   std::string_view properties) {
  load_cudnn();
  const auto described = std::make_shared<frontend::DeviceProperties>();
  attempt(card, "reading the card's description", [&] {
    return described->deserialize({properties.begin(), properties.end()});
  });
  Graph graph;
  graph.set_device_properties(described);
  compile_attention(graph, card, shape, nullptr);
  return graph.get_workspace_size();
}

}  // namespace gpt2::cuda
