#include "cuda/status.hpp"

#include "cuda/card.hpp"

namespace gpt2::cuda {
namespace {

const char* advice_for(cudaError_t status) {
  switch (status) {
    case cudaErrorLaunchTimeout:
      return "the display's watchdog stopped a kernel, and CUDA is dead until the process "
             "restarts; then try a smaller `batch_size`, or a card with no display";
    case cudaErrorUnknown:
      return "CUDA is dead until the process restarts; if the machine was suspended, reload the "
             "module nvidia_uvm or reboot";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return "this build has no code for the card; add it to GPT2_CUDA_ARCHITECTURES and build "
             "again";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return "the driver is older than this build's CUDA; update it";
    default:
      return is_fatal(status) ? "CUDA is dead until the process restarts; if it happens again, use "
                                "`device = cpu`"
                              : "run doctor to examine the card, or use `device = cpu`";
  }
}

}  // namespace

bool is_fatal(cudaError_t status) noexcept {
  // Older toolkits have no names for these two.
  constexpr int contained = 226;
  constexpr int tensor_memory_leak = 721;
  switch (static_cast<int>(status)) {
    case contained:
    case tensor_memory_leak:
    case cudaErrorECCUncorrectable:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorContextIsDestroyed:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
    case cudaErrorUnknown:  // It follows a suspend, and lasts.
      return true;
    default:
      return false;
  }
}

void check(cudaError_t status, const Card& card, std::string_view doing) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) {
    const std::string users = card.current_users();
    fail(ErrorCode::out_of_memory,
         "{} ran out of memory while {}{}{}\n  try a lower `memory`, or another card",
         card.description, doing, users.empty() ? "" : "; it is also held by ", users);
  }
  if (status == cudaErrorDevicesUnavailable) {
    throw Unusable(cause::card_busy(card.description, card.current_users()));
  }
  fail(ErrorCode::device, "{} failed while {}: {} (error {})\n  {}", card.description, doing,
       cudaGetErrorString(status), static_cast<int>(status), advice_for(status));
}

}  // namespace gpt2::cuda
