#pragma once

#include <spdlog/fmt/fmt.h>

#include <array>
#include <string>

#include "base/shared_library.hpp"

namespace gpt2::cuda {

/// What cublasGetProperty or cudnnGetProperty says. Neither needs a card.
class LibraryVersion {
 public:
  LibraryVersion(const SharedLibrary& library, const char* function) {
    auto* get_property = library.find<int(int, int*)>(function);
    for (int part = 0; part < 3 && get_property != nullptr; ++part) {
      get_property(part, &parts_[part]);
    }
  }

  /// 0 if the library does not say.
  int major_number() const { return parts_[0]; }
  std::string text() const {
    return parts_[0] == 0 ? "" : fmt::format("{}.{}.{}", parts_[0], parts_[1], parts_[2]);
  }

 private:
  std::array<int, 3> parts_{};
};

}  // namespace gpt2::cuda
