target_sources(gpt2 PRIVATE stream_decoder.cpp)
