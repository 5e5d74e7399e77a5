target_sources(gpt2 PRIVATE config.cpp stages.cpp weights.cpp)
