#include "base/failure.hpp"
#include "formats/adapter/peft.hpp"
#include "formats/files/files.hpp"
#include "gpt2/convert.hpp"

namespace gpt2 {

Result<std::optional<std::string>> adapter_base(const std::filesystem::path& model) noexcept {
  return guarded([&] { return formats::base_asked_for(locate(model)); });
}

}  // namespace gpt2
