// The forms in which results are written.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "batch/batch_file.hpp"
#include "gpt2/request.hpp"

namespace cli {

/// Gets each event of one request, and returns what the event adds to its sample's output.
using Renderer = std::function<std::string(const gpt2::Event&)>;

/// The prompt, then the continuation as it comes. Banners count up from `first_banner`.
Renderer samples_as_text(std::string prompt, std::optional<std::uint64_t> first_banner);
Renderer samples_as_json(const Label& label, const gpt2::Request& request);

Renderer scores_as_json(const Label& label, const gpt2::ScoreRequest& request);

std::string error_as_json(const Label& label, const gpt2::Error& error);

}  // namespace cli
