target_sources(gpt2 PRIVATE card.cpp)
if(NOT GPT2_WITH_CUDA)
  target_sources(gpt2 PRIVATE backend_absent.cpp)
  return()
endif()

target_sources(gpt2 PRIVATE
  backend.cpp batch.cpp blas.cpp graphs.cpp hidden_states.cpp layout.cpp libraries.cpp
  pass.cpp self_test.cpp session.cpp status.cpp upload.cpp)
get_filename_component(library_folder "${GPT2_CUDART}" DIRECTORY)
if(WIN32)
  # The DLLs are beside nvcc, and from CUDA 13 on in a folder below it.
  get_filename_component(library_folder "${gpt2_nvcc}" DIRECTORY)
  if(GPT2_CUDA_VERSION VERSION_GREATER_EQUAL 13)
    string(APPEND library_folder /x64)
  endif()
endif()
target_compile_definitions(gpt2 PRIVATE
  GPT2_WITH_CUDNN=$<BOOL:${GPT2_WITH_CUDNN}>
  GPT2_CUDA_OLDEST=${GPT2_CUDA_OLDEST} GPT2_CUDA_LIBRARY_DIR="${library_folder}")
target_link_libraries(gpt2 PRIVATE gpt2_cudart)
gpt2_add_fused_attention()
