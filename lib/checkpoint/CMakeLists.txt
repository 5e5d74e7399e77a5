target_sources(gpt2 PRIVATE
  checkpoint.cpp choose.cpp converted_file.cpp format.cpp nanogpt.cpp safetensors.cpp table.cpp
  tensor.cpp tensorflow.cpp torch.cpp zip.cpp)
