target_sources(gpt2 PRIVATE failure.cpp files.cpp impostor.cpp json.cpp)
