// Zip, pickle, torch's storages and nanoGPT's settings. The input is one file.
#include "fuzz/harness.hpp"

void gpt2::fuzz::run(std::string_view input) {
  open_model({folder_of({{"ckpt.pt", std::string(input)}})});
}
