target_sources(gpt2 PRIVATE checkpoint.cpp safetensors.cpp tensor.cpp)
