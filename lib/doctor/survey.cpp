#include "doctor/survey.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <tuple>

#include "cuda/libraries.hpp"
#include "cuda/library_version.hpp"
#include "doctor/causes.hpp"
#include "doctor/nvml.hpp"
#include "doctor/visibility.hpp"
#include "gpt2/options.hpp"

namespace gpt2::cuda {
namespace {

constexpr bool built_with_cudnn = GPT2_WITH_CUDNN != 0;
constexpr int oldest = GPT2_CUDA_OLDEST;
/// With less free, there is no room even for a context and cuBLAS.
constexpr std::uint64_t least_free_bytes = MiB(192);

bool unserved(const GpuReport& gpu) { return gpu.capability > 0 && gpu.capability < oldest; }
bool is_too_old(const GpuReport& gpu) { return gpu.verdict.reason == "card_too_old"; }

Verdict unexpected(cudaError_t status) {
  return cause::cuda_error(
      fmt::format("{} (error {})", cudaGetErrorString(status), static_cast<int>(status)));
}

std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

class Survey {
 public:
  Survey() : nvml_(read_nvml()), visibility_(nvml_) {}

  Diagnosis run(std::optional<int> index) && {
    found_.nvml = nvml_.library;
    found_.runtime.version = cuda_version_text(CUDART_VERSION);
    // A failed call leaves the count unwritten.
    const cudaError_t status = cudaGetDeviceCount(&visible_);
    found_.driver.verdict = examine_driver(status);

    found_.cuda = found_.driver.verdict;
    if (found_.cuda.usable()) {
      for (int card = 0; card < visible_; ++card) found_.gpus.push_back(examine_card(card));
      found_.cuda = visibility_.check(found_.gpus);
    }
    add_unseen_cards();
    if (found_.cuda.usable()) found_.cuda = choose(index);
    // A newer driver would not help, and the newest may not even serve these cards.
    if (status == cudaErrorInsufficientDriver && !found_.gpus.empty() &&
        std::all_of(found_.gpus.begin(), found_.gpus.end(), is_too_old)) {
      found_.cuda = found_.gpus.front().verdict;
    }
    return std::move(found_);
  }

 private:
  Verdict examine_driver(cudaError_t status) {
    std::string& file = found_.driver.file;
    try {
      driver_ = open_driver();
      file = driver_->path();
    } catch (const Unusable& unusable) {
      if (status != cudaSuccess) return unusable.verdict();
    }
    if (status == cudaErrorStubLibrary) return cause::stub_library(file);
    int version = 0;
    if (cudaDriverGetVersion(&version) == cudaSuccess && version > 0) {
      found_.driver.version = cuda_version_text(version);
    }

    if (status == cudaSuccess) return {};
    if (nvml_.state == NvmlReport::State::module_not_loaded) {
      return cause::no_driver("its libraries are installed, but its kernel module is not loaded");
    }
    if (status == cudaErrorSystemDriverMismatch || status == cudaErrorCompatNotSupportedOnDevice ||
        nvml_.state == NvmlReport::State::module_mismatch) {
      return cause::module_mismatch(file);
    }
    if (status == cudaErrorInsufficientDriver) {
      return version > 0 ? cause::driver_too_old(version, CUDART_VERSION)
                         : cause::no_driver(file + " is not a working one");
    }
    if (status == cudaErrorDevicesUnavailable) return cause::card_busy("every card", "");
    // A list that repeats a card gets this error in place of a count.
    if (status == cudaErrorInvalidDevice && visibility_.is_mistyped()) return {};
    return status == cudaErrorNoDevice ? Verdict{} : unexpected(status);
  }

  /// Then the card is ours already. NVML cannot tell: in a container, its pids are the host's.
  bool has_context(int index) const {
    if (!driver_) return false;
    auto* get_device = driver_->find<int(int*, int)>("cuDeviceGet");
    auto* get_state = driver_->find<int(int, unsigned*, int*)>("cuDevicePrimaryCtxGetState");
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    return get_device != nullptr && get_state != nullptr && get_device(&device, index) == 0 &&
           get_state(device, &flags, &active) == 0 && active != 0;
  }

  GpuReport examine_card(int index) const {
    cudaDeviceProp properties{};
    int mode = cudaComputeModeDefault;
    cudaError_t status = cudaGetDeviceProperties(&properties, index);
    if (status == cudaSuccess)
      status = cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index);
    if (status != cudaSuccess) return {.index = index, .verdict = unexpected(status)};

    GpuReport gpu{.uuid = uuid_text(properties.uuid)};
    bool computing = false;
    for (std::size_t i = 0; i < nvml_.gpus.size(); ++i) {
      if (nvml_.gpus[i].uuid != gpu.uuid) continue;
      gpu = nvml_.gpus[i];
      computing = nvml_.computing[i];
    }
    gpu.index = index;
    gpu.name = properties.name;
    gpu.capability = properties.major * 10 + properties.minor;
    if (gpu.total_bytes == 0) gpu.total_bytes = properties.totalGlobalMem;

    const std::string card = describe(gpu);
    if (unserved(gpu)) {
      gpu.verdict = cause::card_unserved(card, gpu.capability, oldest, CUDART_VERSION);
    } else if (mode == cudaComputeModeProhibited) {
      gpu.verdict = cause::card_prohibited(card);
    } else if (mode == cudaComputeModeExclusiveProcess && computing && !has_context(index)) {
      gpu.verdict = cause::card_busy(card, describe(gpu.users));
    } else if (gpu.free_bytes && *gpu.free_bytes < least_free_bytes && !has_context(index)) {
      gpu.verdict = cause::card_full(card, *gpu.free_bytes, describe(gpu.users));
    }
    return gpu;
  }

  void add_unseen_cards() {
    for (GpuReport gpu : nvml_.gpus) {
      const auto same = [&](const GpuReport& seen) { return seen.uuid == gpu.uuid; };
      if (std::any_of(found_.gpus.begin(), found_.gpus.end(), same)) continue;
      if (unserved(gpu)) {
        gpu.verdict = cause::card_unserved(describe(gpu), gpu.capability, oldest, CUDART_VERSION);
      } else if (!found_.cuda.usable()) {
        gpu.verdict = found_.cuda;
      } else {
        gpu.verdict = visibility_.is_set() ? visibility_.why_hidden() : cause::card_unseen();
      }
      found_.gpus.push_back(std::move(gpu));
    }
  }

  Verdict why_none_is_visible() const {
    const bool none_exists = nvml_.state == NvmlReport::State::ready && nvml_.gpus.empty();
    if (visibility_.is_set() && !none_exists) return visibility_.why_hidden();
    return nvml_.gpus.empty() ? cause::no_card() : found_.gpus.front().verdict;
  }

  Verdict choose(std::optional<int> index) {
    if (visible_ == 0) return why_none_is_visible();
    if (index && (*index < 0 || *index >= visible_)) {
      return visibility_.is_mistyped()
                 ? visibility_.why_hidden()
                 : cause::index_out_of_range(*index, visible_, visibility_.is_set());
    }
    // Among unusable cards, one that is only busy gives the better advice.
    const auto merit = [](const GpuReport& gpu) {
      return std::tuple(gpu.verdict.usable(), !unserved(gpu),
                        gpu.free_bytes.value_or(gpu.total_bytes));
    };
    const auto first = found_.gpus.begin();
    const GpuReport& gpu =
        index ? first[*index] : *std::max_element(first, first + visible_, [&](auto& a, auto& b) {
          return merit(a) < merit(b);
        });
    if (!gpu.verdict.usable()) return gpu.verdict;
    found_.gpu = gpu.index;
    return {.message = describe(gpu) + " is usable"};
  }

  NvmlReport nvml_;
  Visibility visibility_;
  std::optional<SharedLibrary> driver_;
  int visible_ = 0;
  Diagnosis found_;
};

Diagnosis::Library examine(SharedLibrary (*open)(), const char* version_function) {
  try {
    const SharedLibrary library = open();
    return {.version = LibraryVersion(library, version_function).text(), .file = library.path()};
  } catch (const Unusable& unusable) {
    return {.verdict = unusable.verdict()};
  }
}

}  // namespace

Diagnosis survey_cards(std::optional<int> index) { return Survey().run(index); }

void survey_cublas(Diagnosis& diagnosis) {
  diagnosis.cublas = examine(open_cublas, "cublasGetProperty");
  if (diagnosis.cublas.verdict.usable() || !diagnosis.cuda.usable()) return;
  diagnosis.cuda = diagnosis.cublas.verdict;
  diagnosis.gpu.reset();
}

void survey_cudnn(Diagnosis& diagnosis) {
  diagnosis.cudnn = examine(open_cudnn, "cudnnGetProperty");
  Verdict& verdict = diagnosis.cudnn.verdict;
  if (!built_with_cudnn && verdict.usable()) verdict = cause::built_without_cudnn();
}

}  // namespace gpt2::cuda
