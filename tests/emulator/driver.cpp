// libcuda: the calling thread's current context.
#include <cuda.h>

#include "emulator/call.hpp"
#include "emulator/libraries.hpp"

namespace gpt2::emulator {
namespace {

CUresult get_current(CUcontext* context) {
  const Call call("cuCtxGetCurrent");
  if (!call->started) return CUDA_ERROR_NOT_INITIALIZED;
  *context = reinterpret_cast<CUcontext>(current_device);
  return CUDA_SUCCESS;
}

CUresult set_current(CUcontext context) {
  const Call call("cuCtxSetCurrent");
  if (!call->started) return CUDA_ERROR_NOT_INITIALIZED;
  current_device = reinterpret_cast<Device*>(context);
  return CUDA_SUCCESS;
}

const StandIn driver("libcuda.so",
                     {{"cuCtxGetCurrent", get_current}, {"cuCtxSetCurrent", set_current}});

}  // namespace
}  // namespace gpt2::emulator
