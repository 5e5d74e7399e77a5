target_sources(gpt2 PRIVATE
  adapter_base.cpp
  convert/convert.cpp
  convert/parts.cpp
  tokenizer.cpp
  convert/writer.cpp)
gpt2_hot_sources(convert/parts.cpp)
