#include "formats/adapter/peft.hpp"

#include "formats/encodings/json.hpp"
#include "formats/weights/choose.hpp"

namespace gpt2::formats {

std::optional<std::string> base_asked_for(const Location& location) {
  if (!location.file.empty() && !location.file.starts_with("adapter_")) return std::nullopt;
  const auto config = location.folder->find("adapter_config.json");
  if (!config || has_weights(*location.folder)) return std::nullopt;
  std::optional<std::string> base;
  json::walk(*config, [&](json::Path path, const json::Value& value) {
    const auto* text = std::get_if<std::string_view>(&value);
    if (path.size() != 1 || path[0].key != "base_model_name_or_path") return;
    if (text != nullptr && !text->empty()) base = *text;
  });
  return base;
}

}  // namespace gpt2::formats
