# grammar.cpp belongs to the grammar library.
target_sources(gpt2 PRIVATE api.cpp engine.cpp inputs.cpp outputs.cpp)
