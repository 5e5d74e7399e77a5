target_sources(gpt2 PRIVATE convert.cpp parts.cpp writer.cpp)
