target_sources(gpt2 PRIVATE
  companions.cpp config.cpp model.cpp quantized.cpp stages.cpp weights.cpp)
