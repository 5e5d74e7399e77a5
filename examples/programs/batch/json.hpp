#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "flags/setting.hpp"

namespace cli {

using Json = nlohmann::ordered_json;

/// Fails with a message that lacks only the text's place.
Json parse_json(std::string_view text);

/// On one line, with its newline. NaN is written as null.
std::string json_line(const Json& value);

/// The setting's name with underscores.
std::string key_of(const Setting& setting);

/// Fails with a message that lacks only the setting's name.
void set_from_json(const Setting& setting, const Json& value);

}  // namespace cli
