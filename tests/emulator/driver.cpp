// libcuda: the calling thread's current context, and whether a card has one.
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

CUresult get_device(CUdevice* device, int index) {
  const Call call("cuDeviceGet");
  *device = index;
  return call.find_device(index) != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult get_state(CUdevice index, unsigned* flags, int* active) {
  const Call call("cuDevicePrimaryCtxGetState");
  const Device* device = call.find_device(index);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  *flags = 0;
  *active = device->usage.has_context ? 1 : 0;
  return CUDA_SUCCESS;
}

const StandIn driver("libcuda.so", {{"cuCtxGetCurrent", get_current},
                                    {"cuCtxSetCurrent", set_current},
                                    {"cuDeviceGet", get_device},
                                    {"cuDevicePrimaryCtxGetState", get_state}});

}  // namespace
}  // namespace gpt2::emulator
