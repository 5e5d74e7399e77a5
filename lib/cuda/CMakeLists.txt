if(GPT2_WITH_CUDA)
  target_link_libraries(gpt2 PRIVATE gpt2_cudart)
  gpt2_add_fused_attention()
endif()
