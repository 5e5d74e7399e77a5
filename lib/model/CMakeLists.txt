target_sources(gpt2 PRIVATE
  row.cpp
  stages.cpp)
gpt2_hot_sources(row.cpp)
