#include "cuda/libraries.hpp"

#include <cuda_runtime_api.h>

#include "cuda/card.hpp"
#include "cuda/library_version.hpp"

namespace gpt2::cuda {
namespace {

using cause::Package;

constexpr int cuda_major = CUDART_VERSION / 1000;

#ifdef _WIN32
constexpr const char* driver_file = "nvcuda.dll";
std::string file_name(std::string_view stem, int major) {
  return fmt::format("{}64_{}.dll", stem, major);
}
#else
constexpr const char* driver_file = "libcuda.so.1";
std::string file_name(std::string_view stem, int major) {
  return fmt::format("lib{}.so.{}", stem, major);
}
#endif

/// The system's search path comes first, so that the user can choose the library.
std::optional<SharedLibrary> search(const std::string& name, std::string* why = nullptr) {
  if (auto library = SharedLibrary::open(name, why)) return library;
  return SharedLibrary::open(GPT2_CUDA_LIBRARY_DIR "/" + name);
}

SharedLibrary open_package(Package package, std::string_view stem, int major) {
  std::string why;
  if (auto library = search(file_name(stem, major), &why)) return *library;
  for (const int other : {major - 1, major + 1, major - 2}) {
    if (const auto library = search(file_name(stem, other))) {
      throw Unusable(cause::library_version(package, cuda_major, "only " + library->path()));
    }
  }
  throw Unusable(cause::library_missing(package, cuda_major, why));
}

/// The file's name is not enough, since a hand-made link can point to another version.
void require_major(Package package, const SharedLibrary& library, const char* function, int major) {
  const LibraryVersion version(library, function);
  if (version.major_number() == major) return;
  const std::string found = version.text().empty() ? "no version" : version.text();
  throw Unusable(cause::library_version(package, cuda_major, found + " in " + library.path()));
}

}  // namespace

SharedLibrary open_driver() {
  // Never from the toolkit, which has only a stub.
  std::string why;
  if (auto library = SharedLibrary::open(driver_file, &why)) return *library;
  // The loader's message is passed on only for a file that exists but does not load.
  const bool absent = why.starts_with(driver_file) && why.find("cannot open") != std::string::npos;
  throw Unusable(cause::no_driver(absent ? "" : why));
}

SharedLibrary open_cublas() {
  const SharedLibrary cublas = open_package(Package::cublas, "cublas", cuda_major);
  require_major(Package::cublas, cublas, "cublasGetProperty", cuda_major);
  return cublas;
}

SharedLibrary open_cudnn() {
  const SharedLibrary cudnn = open_package(Package::cudnn, "cudnn", cudnn_major);
  // From its own folder, since parts of different releases do not work together.
  const std::string path = cudnn.path();
  const std::string folder = path.substr(0, path.find_last_of("/\\") + 1);
  for (const char* part : {"cudnn_graph", "cudnn_ops", "cudnn_heuristic",
                           "cudnn_engines_precompiled", "cudnn_engines_runtime_compiled"}) {
    if (std::string why; !SharedLibrary::open(folder + file_name(part, cudnn_major), &why)) {
      throw Unusable(cause::library_missing(Package::cudnn, cuda_major, why));
    }
  }
  require_major(Package::cudnn, cudnn, "cudnnGetProperty", cudnn_major);

  // cuDNN's builds for different CUDA versions have the same file name.
  if (auto* runtime_version = cudnn.find<std::size_t()>("cudnnGetCudartVersion")) {
    if (const auto built_for = static_cast<int>(runtime_version() / 1000);
        built_for != cuda_major) {
      throw Unusable(cause::library_version(Package::cudnn, cuda_major,
                                            fmt::format("one for CUDA {} in {}", built_for, path)));
    }
  }
  return cudnn;
}

}  // namespace gpt2::cuda
