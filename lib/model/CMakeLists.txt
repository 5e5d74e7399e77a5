target_sources(gpt2 PRIVATE
  stages.cpp)
