#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "bench/machine.hpp"
#include "bench/workload.hpp"
#include "gpt2/options.hpp"

namespace cli {

enum class Work { prompt, generation, late, scoring };

/// What was run, and how long it took.
struct Measurements {
  std::string model = {};
  gpt2::Plan plan = {};
  int rounds = 0;
  int prompt_tokens = 0;
  int tokens = 0;
  int late_position = 0;  ///< Where the late generation starts.

  double load_seconds = 0;
  double first_token_seconds = 0;       ///< From the start of the load, with a prompt of one token.
  std::map<Work, Timing> timings = {};  ///< Of the median round.
  bool profile = false;
  std::uint64_t peak_bytes = 0;
  std::optional<Limits> limits = {};
};

std::string report_as_text(const Measurements& measured);
std::string report_as_json(const Measurements& measured);

}  // namespace cli
