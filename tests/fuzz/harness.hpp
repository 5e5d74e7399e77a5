// What the targets share. A fault is a crash, a sanitizer's report, a failure that does not
// blame the model's files, or more heap than the reader itself promised.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/files/source.hpp"

namespace gpt2::fuzz {

/// Each target defines it.
void run(std::string_view input);

using Files = std::map<std::string, std::string, std::less<>>;

/// An input is several files, each after a line "--file NAME".
Files unpack(std::string_view input);
std::shared_ptr<const Folder> folder_of(Files files);

/// `work` returns the most heap that it may have held.
void within_its_bound(const std::function<std::uint64_t()>& work);

/// Opens the checkpoint, checks it, reads the ends of each tensor, then opens the model and reads
/// some of its weights.
void open_model(const Location& location);

}  // namespace gpt2::fuzz
