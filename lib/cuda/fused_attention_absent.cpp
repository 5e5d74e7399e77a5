// Takes the place of fused_attention_cudnn.cpp in a build without cuDNN.
#include "base/failure.hpp"
#include "cuda/fused_attention_cudnn.hpp"

namespace gpt2::cuda {

std::unique_ptr<FusedAttention> make_cudnn_attention(const Card&, const FusedAttention::Shape&,
                                                     CUstream_st*) {
  fail(ErrorCode::device,
       "libgpt2 was built without cuDNN\n  leave cuDNN off, or build again with the headers of "
       "cuDNN 9 and cudnn-frontend; CMake says which it misses");
}

}  // namespace gpt2::cuda
