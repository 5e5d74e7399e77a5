// A libcuda.so.1 with no card behind it, which only pretends to load a kernel. That is all that
// cuDNN needs to finish a plan for a card that it has a description of.

// NOLINTBEGIN(readability-identifier-naming)
namespace {

constexpr int success = 0;
constexpr int no_device = 100;
int handle_target = 0;

}  // namespace

extern "C" {

int cuLibraryLoadData(void** library) {
  *library = &handle_target;
  return success;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = &handle_target;
  return success;
}

int cuLibraryUnload() { return success; }
int cuKernelSetAttribute() { return success; }

int cuDeviceGetCount(int* count) {
  *count = 0;
  return success;
}

int cuGetErrorString(int, const char** text) {
  *text = "there is no card";
  return success;
}

// cuDNN 9.19 refuses a driver that lacks any of these.
int cuCtxGetCurrent() { return no_device; }
int cuCtxGetDevice() { return no_device; }
int cuCtxGetLimit() { return no_device; }
int cuCtxPopCurrent() { return no_device; }
int cuCtxPushCurrent() { return no_device; }
int cuDeviceGet() { return no_device; }
int cuDeviceGetAttribute() { return no_device; }
int cuDevicePrimaryCtxRelease() { return no_device; }
int cuDevicePrimaryCtxReset() { return no_device; }
int cuDevicePrimaryCtxRetain() { return no_device; }
int cuDriverGetVersion() { return no_device; }
int cuFuncGetAttribute() { return no_device; }
int cuFuncSetAttribute() { return no_device; }
int cuGetErrorName() { return no_device; }
int cuInit() { return no_device; }
int cuKernelGetAttribute() { return no_device; }
int cuLaunchCooperativeKernel() { return no_device; }
int cuLaunchKernel() { return no_device; }
int cuLaunchKernelEx() { return no_device; }
int cuLibraryLoadFromFile() { return no_device; }
int cuLinkAddData() { return no_device; }
int cuLinkAddData_v2() { return no_device; }
int cuLinkAddFile_v2() { return no_device; }
int cuLinkComplete() { return no_device; }
int cuLinkCreate() { return no_device; }
int cuLinkCreate_v2() { return no_device; }
int cuLinkDestroy() { return no_device; }
int cuMemcpyDtoH_v2() { return no_device; }
int cuModuleGetFunction() { return no_device; }
int cuModuleGetGlobal_v2() { return no_device; }
int cuModuleLoadData() { return no_device; }
int cuModuleLoadDataEx() { return no_device; }
int cuModuleLoadFatBinary() { return no_device; }
int cuModuleUnload() { return no_device; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor() { return no_device; }
int cuOccupancyMaxPotentialClusterSize() { return no_device; }
int cuStreamGetCtx() { return no_device; }
int cuStreamSynchronize() { return no_device; }
int cuTensorMapEncodeTiled() { return no_device; }
}
// NOLINTEND(readability-identifier-naming)
