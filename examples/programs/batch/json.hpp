// JSON for the programs. Input is checked by nlohmann-json, and then kept as text: a tree would
// round large numbers, and take many times the memory for keys that are never read.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "flags/setting.hpp"

namespace cli {

using Json = nlohmann::ordered_json;

/// An object's values as they were written, by key.
using JsonFields = std::map<std::string, std::string>;

/// Takes the next piece of some output.
using Write = std::function<void(std::string_view)>;

/// Fails unless the text is JSON. The message does not say where the text is from.
void check_json(std::string_view text);

/// These three take JSON that has been checked. If it is of the wrong kind they fail, with a
/// message that should follow the value's name.
JsonFields fields_of(std::string_view object);
std::string string_of(std::string_view value);
void set_from_json(const Setting& setting, std::string_view value);

/// The setting's name with underscores.
std::string key_of(const Setting& setting);

/// On one line. NaN is written as null.
std::string json_text(const Json& value);
/// The same, with a newline.
std::string json_line(const Json& value);

/// Writes an array in slices, so that a long one is never in memory as a whole.
void write_json_array(const Write& write, std::size_t size,
                      const std::function<Json(std::size_t)>& item);

}  // namespace cli
