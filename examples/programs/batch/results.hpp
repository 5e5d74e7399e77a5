// The forms in which samples and errors are written.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "batch/batch_file.hpp"
#include "gpt2/request.hpp"

namespace cli {

/// Gets each event of one request, and writes what the event adds to its sample's output.
using Renderer = std::function<void(const gpt2::Event&, const Write&)>;

/// The prompt, then the continuation as it comes. Banners count up from `first_banner`.
Renderer samples_as_text(std::string prompt, std::optional<std::uint64_t> first_banner);
Renderer samples_as_json(const Label& label, const gpt2::Request& request);

std::string error_as_json(const Label& label, const gpt2::Error& error);

/// The start of a result's JSON object: the fields that tie it to its input, each with its comma.
std::string start_record(const Label& label);
Json cells_as_json(std::span<const Cell> cells);

}  // namespace cli
