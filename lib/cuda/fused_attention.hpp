// cuDNN's fused attention, for one sequence's prefill rows against the paged KV cache.
#pragma once

#include <cstdint>
#include <memory>

#include "cuda/card.hpp"

struct CUstream_st;

namespace gpt2::cuda {

class FusedAttention {
 public:
  /// What the memory plan sets aside. A kernel that asks for more is passed over.
  static constexpr std::uint64_t workspace_bytes = 8 << 20;

  struct Shape {
    int heads;
    int head_size;
    int rows;        ///< The most queries in a run.
    int text_pages;  ///< In one text's page table.
    int pages;       ///< In the cache.
  };

  /// On the card, in f16 unless typed, and then aligned to 16 bytes, as is the workspace. cuDNN
  /// works on whole tiles and masks afterwards, so what lies past the counts must be harmless:
  /// finite in the cache, and a page of it in the table. Results past the count are unspecified.
  struct Operands {
    const void* queries;             ///< [rows][heads][head_size], already scaled
    const void* keys;                ///< [heads][pages][16][head_size]
    const void* values;              ///< The same.
    const std::int32_t* page_table;  ///< [text_pages], each a page of the cache
    const std::int32_t* query_count;
    const std::int32_t* key_count;  ///< The queries are the last of these positions.
    void* results;                  ///< Like `queries`.
    void* workspace;
  };

  /// The card must be the current one. Fails as `device`, saying why cuDNN cannot serve.
  static std::unique_ptr<FusedAttention> make(const Card& card, const Shape& shape,
                                              CUstream_st* stream);
  virtual ~FusedAttention() = default;

  /// Call it once outside a capture first, which loads its kernel. A graph that holds it must not
  /// outlive this object.
  virtual void enqueue(const Operands& operands) = 0;
};

}  // namespace gpt2::cuda
