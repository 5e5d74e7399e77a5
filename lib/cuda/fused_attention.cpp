#include "cuda/fused_attention.hpp"

#include "base/failure.hpp"
#include "cuda/fused_attention_cudnn.hpp"

namespace gpt2::cuda {

// A card or a shape that no version of cuDNN serves is refused before cuDNN is loaded.
std::unique_ptr<FusedAttention> FusedAttention::make(const Card& card, const Shape& shape,
                                                     CUstream_st* stream) {
  if (card.capability < 80) {
    fail(ErrorCode::device,
         "cuDNN's fused attention needs sm_80 or later, and {} is sm_{}\n  leave cuDNN off",
         card.description, card.capability);
  }
  // cuDNN compiles kernels for larger heads, though it documents none.
  if (shape.head_size % 8 != 0 || shape.head_size > 256) {
    fail(ErrorCode::device,
         "cuDNN's fused attention needs a head size that is a multiple of 8 up to 256, and this "
         "model's is "
         "{}\n  leave cuDNN off",
         shape.head_size);
  }
  return make_cudnn_attention(card, shape, stream);
}

}  // namespace gpt2::cuda
