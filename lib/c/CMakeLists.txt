target_sources(gpt2 PRIVATE api.cpp inputs.cpp outputs.cpp)
