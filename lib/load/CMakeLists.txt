target_sources(gpt2 PRIVATE
  convert/convert.cpp
  convert/parts.cpp
  convert/writer.cpp)
