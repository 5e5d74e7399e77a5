target_sources(gpt2 PRIVATE
  convert/convert.cpp
  convert/parts.cpp
  convert/writer.cpp
  loader.cpp
  tokenizer.cpp)
gpt2_hot_sources(convert/parts.cpp)
