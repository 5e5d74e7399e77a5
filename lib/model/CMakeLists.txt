target_sources(gpt2 PRIVATE config.cpp model.cpp stages.cpp weights.cpp)
