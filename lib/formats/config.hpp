// The settings that come with a checkpoint, in each tool's form. Each one is used, or is listed as
// unable to change a result, or is refused by name.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "formats/encodings/json.hpp"
#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"

namespace gpt2::formats {

/// Fails if the folder has a config.json that is another architecture's.
void require_gpt2(const Folder& folder);

model::Config read_config(const Folder& folder);
/// Reads OpenAI's hparams.json.
model::Config read_hparams(const Source& source);
model::Config nanogpt_config(const StateDict& state_dict);

/// One value in a file of settings. An accessor fails, naming the key, on a value of another type.
struct Setting {
  int count(int most) const;
  std::int64_t integer() const;
  double number() const;
  bool flag() const;
  std::string_view text() const;
  /// The same value, for a key that may hold a list or an object of such values.
  Setting item() const { return {file, key, value, path.size() == 2 ? path.first(1) : path}; }

  bool is(std::string_view wanted) const { return value == json::Value(wanted); }
  bool is_null() const { return std::holds_alternative<std::nullptr_t>(value); }
  bool is_off() const { return path.size() <= 1 && value == json::Value(false); }

  /// `wanted` goes on from "libgpt2 can only run ".
  [[noreturn]] void refuse(std::string_view wanted) const;

  const std::string& file;
  const std::string& key;  ///< At the top level of the file.
  const json::Value& value;
  json::Path path = {};
};

void walk_settings(const Source& source, const std::function<void(const Setting&)>& visit);

/// `list` has a space before and after each word.
bool is_listed(std::string_view list, std::string_view word);

/// Whether `key` is about training or is the author's note, such as `learning_rate` or `wandb_run`.
bool is_record(std::string_view key);

}  // namespace gpt2::formats
