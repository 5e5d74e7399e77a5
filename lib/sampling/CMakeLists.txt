target_sources(gpt2 PRIVATE
  distribution.cpp
  drafter.cpp
  encoder.cpp
  generation.cpp
  sample.cpp
  sampler.cpp
  stop_filter.cpp
  text_ends.cpp
  word_ban.cpp)
