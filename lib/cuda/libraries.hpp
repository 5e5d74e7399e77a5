// NVIDIA's libraries, opened on first use. Each fails as `device`, with the cause and the fix.
#pragma once

#include "base/shared_library.hpp"

namespace gpt2::cuda {

SharedLibrary open_driver();
/// This and `open_cudnn` take only the major version that this build was compiled against.
SharedLibrary open_cublas();
/// Opens its sub-libraries too, since cuDNN ends the process if it later finds one missing.
SharedLibrary open_cudnn();

}  // namespace gpt2::cuda
