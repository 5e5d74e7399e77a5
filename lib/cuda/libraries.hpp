// NVIDIA's libraries, opened on first use. Each fails as `device`, with the cause and the fix.
#pragma once

#include "base/shared_library.hpp"

namespace gpt2::cuda {

SharedLibrary open_driver();
/// Of the major version that this build was compiled against, as is the next.
SharedLibrary open_cublas();
/// With its sub-libraries, as cuDNN ends the process if it misses one later.
SharedLibrary open_cudnn();

}  // namespace gpt2::cuda
