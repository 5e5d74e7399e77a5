// A reader for each format of weights. Each tensor that one finds lies within its source.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/encodings/pickle.hpp"
#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

enum class Format { safetensors, torch, unknown };

/// Goes by the first bytes, since names are often wrong.
Format format_of(const Source& source);
/// For a source of unknown format: fails, saying what it is if that can be told.
[[noreturn]] void refuse_format(const Source& source);

inline constexpr std::uint64_t max_header_bytes = 16 << 20;

std::vector<Tensor> read_safetensors(const Source& source);
/// "F32" and the like.
std::string_view safetensors_name(Type type);

/// Adds the state dict in a file that torch.save wrote, as a zip or in the older way.
void read_torch(const Source& source, StateDict& state_dict);

/// If the pickle is a checkpoint of nanoGPT or build-nanogpt, sets the origin and takes its
/// settings.
void read_nanogpt_arguments(const pickle::Object& root, StateDict& state_dict);
/// Shows such a checkpoint's tensors, which have their keys, as transformers' model has them.
void adapt_nanogpt(StateDict& state_dict);

/// Adds all tensors but the optimizer's. PREFIX.index says where in PREFIX.data-… each one lies.
void read_tensorflow(const Folder& folder, const std::string& prefix, Need need,
                     StateDict& state_dict);

}  // namespace gpt2::formats
