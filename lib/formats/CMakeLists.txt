target_sources(gpt2 PRIVATE
  adapter/lora_config.cpp
  adapter/merge.cpp
  adapter/peft.cpp
  checkpoint.cpp
  companions.cpp
  config.cpp
  encodings/json.cpp
  encodings/pattern.cpp
  encodings/pickle.cpp
  encodings/table.cpp
  encodings/zip.cpp
  files/${GPT2_SYSTEM}/disk.cpp
  files/atomic_file.cpp
  files/crc32c.cpp
  files/cursor.cpp
  files/files.cpp
  files/host_files.cpp
  weights/choose.cpp
  weights/converted_file.cpp
  weights/format.cpp
  weights/match.cpp
  weights/names.cpp
  weights/nanogpt.cpp
  weights/safetensors.cpp
  weights/state_dict.cpp
  weights/tensor.cpp
  weights/tensorflow.cpp
  weights/torch.cpp
  weights/values.cpp)
add_subdirectory(vocabulary)

# These touch every weight.
gpt2_hot_sources(adapter/merge.cpp files/crc32c.cpp weights/tensor.cpp weights/values.cpp)
