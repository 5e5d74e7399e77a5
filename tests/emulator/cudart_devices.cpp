// cudart: cards, contexts, versions and errors.
#include <cstdio>
#include <utility>

#include "emulator/call.hpp"

using namespace gpt2::emulator;

namespace {

constexpr int multiprocessors = 4;

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t error) {
  constexpr ErrorText texts[] = {
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorDevicesUnavailable, "cudaErrorDevicesUnavailable",
       "CUDA-capable device(s) is/are busy or unavailable"},
      {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {cudaErrorNoKernelImageForDevice, "cudaErrorNoKernelImageForDevice",
       "no kernel image is available for execution on the device"},
      {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress",
       "an illegal memory access was encountered"},
      {cudaErrorLaunchOutOfResources, "cudaErrorLaunchOutOfResources",
       "too many resources requested for launch"},
      {cudaErrorLaunchTimeout, "cudaErrorLaunchTimeout", "the launch timed out and was terminated"},
      {cudaErrorMisalignedAddress, "cudaErrorMisalignedAddress", "misaligned address"},
      {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure"},
      {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"},
  };
  for (const ErrorText& text : texts) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

cudaError_t status_for(const Call& call, const Device* device) {
  if (call.error() != cudaSuccess) return Call::give(call.error());
  if (call->devices.empty()) return Call::give(cudaErrorNoDevice);
  return Call::give(device == nullptr ? cudaErrorInvalidDevice : cudaSuccess);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDeviceCount(int* count) {
  const Call call(__func__);
  if (const cudaError_t error = status_for(call, call.find_device(0))) return error;
  *count = static_cast<int>(call->devices.size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  const Call call("cudaGetDeviceProperties");  // CUDA 12 renames the function.
  const Device* device = call.find_device(index);
  if (const cudaError_t error = status_for(call, device)) return error;
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "%s", device->card.name.c_str());
  properties->uuid = uuid_of(index);
  properties->totalGlobalMem = device->card.memory_bytes;
  properties->major = device->card.capability / 10;
  properties->minor = device->card.capability % 10;
  properties->multiProcessorCount = multiprocessors;
  properties->pciBusID = index + 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  const Call call(__func__);
  const Device* device = call.find_device(index);
  if (const cudaError_t error = status_for(call, device)) return error;
  const std::pair<cudaDeviceAttr, int> known[] = {
      {cudaDevAttrComputeCapabilityMajor, device->card.capability / 10},
      {cudaDevAttrComputeCapabilityMinor, device->card.capability % 10},
      {cudaDevAttrComputeMode, device->card.mode},
      {cudaDevAttrKernelExecTimeout, 0},
      {cudaDevAttrMultiProcessorCount, multiprocessors},
  };
  for (const auto& [name, answer] : known) {
    if (name != attribute) continue;
    *value = answer;
    return cudaSuccess;
  }
  violation(__func__, ": attribute ", attribute, " is not emulated");
}

cudaError_t cudaSetDevice(int index) {
  const Call call(__func__);
  Device* device = call.find_device(index);
  if (const cudaError_t error = status_for(call, device)) return error;
  if (!device->usage.has_context) {
    if (device->usage.free_bytes < context_bytes) return Call::give(cudaErrorMemoryAllocation);
    device->usage.free_bytes -= context_bytes;
    device->usage.has_context = true;
  }
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Call call(__func__);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  const Call call(__func__);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

const char* cudaGetErrorName(cudaError_t error) {
  const Call call(__func__);
  return text_of(error).name;
}

const char* cudaGetErrorString(cudaError_t error) {
  const Call call(__func__);
  return text_of(error).description;
}

cudaError_t cudaGetLastError() {
  const Call call(__func__);
  const cudaError_t error = std::exchange(last_error, cudaSuccess);
  const bool dead = current_device != nullptr && current_device->fatal_error != cudaSuccess;
  return dead ? current_device->fatal_error : error;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
