target_sources(gpt2 PRIVATE companions.cpp config.cpp model.cpp stages.cpp weights.cpp)
