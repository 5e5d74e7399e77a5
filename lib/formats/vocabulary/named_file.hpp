#pragma once

#include <memory>

#include "formats/files/source.hpp"

namespace gpt2::formats {

/// Where the location names a tokenizer's file: a view of its folder in which that file has its
/// usual name, and no other vocabulary shows. Null where it names a folder, a model's weights, or a
/// file that only accompanies those. Fails as `bad_model` on any other file.
std::shared_ptr<const Folder> with_named_tokenizer(const Location& location);

}  // namespace gpt2::formats
