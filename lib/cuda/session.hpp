// A connection to a card: its context, a stream, events and cuBLAS. One engine uses it at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "cuda/blas.hpp"
#include "cuda/card.hpp"

struct CUctx_st;

namespace gpt2::cuda {

class Session {
 public:
  explicit Session(Card card);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Makes the card's context current while it lives, and then puts the host's back. Every CUDA
  /// call needs one.
  class Visit {
   public:
    explicit Visit(const Session& session) noexcept;
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    const Session& session_;
    CUctx_st* hosts_ = nullptr;
  };

  /// Memory. Its destructor waits for the stream before it frees it.
  class Block {
   public:
    enum class Kind { card, pinned };
    Block(Session& session, Kind kind, std::uint64_t bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    std::span<std::byte> bytes() const { return bytes_; }

   private:
    Session& session_;
    Kind kind_;
    std::span<std::byte> bytes_;
  };

  struct DestroyGraph {
    void operator()(cudaGraphExec_t graph) const noexcept;
    const Session* session;
  };
  using Graph = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

  /// Freeing anything waits for the whole card, which would spoil another engine's capture.
  static std::unique_lock<std::mutex> exclude_other_engines();
  /// An engine in a static variable ends after NVIDIA's libraries have, and must not call them.
  static bool is_exiting() noexcept;

  const Card& card() const { return card_; }
  cudaStream_t stream() const { return stream_; }
  /// For the engine to mark the end of a batch in the stream.
  cudaEvent_t batch_end() const { return batch_end_; }
  const Blas& blas() const { return *blas_; }

  std::uint64_t free_bytes() const;
  /// What its blocks hold of the card.
  std::uint64_t allocated_bytes() const { return allocated_bytes_; }

  void check(cudaError_t status, std::string_view doing) const;
  /// Captures what `enqueue` puts in the stream.
  Graph record(const std::function<void()>& enqueue) const;

  // These wait for the card.
  /// The time of the fastest of a few launches.
  float microseconds(const Graph& graph) const;
  void copy(void* to, std::span<const std::byte> from) const;
  void clear(std::span<std::byte> memory) const;

 private:
  void release() noexcept;

  Card card_;
  int (*get_context_)(CUctx_st**) = nullptr;
  int (*set_context_)(CUctx_st*) = nullptr;
  CUctx_st* context_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t batch_end_ = nullptr;
  cudaEvent_t timer_start_ = nullptr;
  cudaEvent_t timer_stop_ = nullptr;
  std::unique_ptr<Blas> blas_;
  std::atomic<std::uint64_t> allocated_bytes_ = 0;
};

}  // namespace gpt2::cuda
