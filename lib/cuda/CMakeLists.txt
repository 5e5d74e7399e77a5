if(GPT2_WITH_CUDA)
  target_link_libraries(gpt2 PRIVATE gpt2_cudart)
endif()
