#include "bench/report.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "batch/json.hpp"
#include "flags/model_flags.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

std::string key_of(Work work) {
  constexpr std::array keys = {"prompt", "generation", "late_generation", "scoring"};
  return keys[static_cast<int>(work)];
}

std::string title_of(Work work, const Measurements& measured) {
  const std::array titles = {
      fmt::format("prompt of {}", measured.prompt_tokens),
      fmt::format("generation of {}, batch {}", measured.tokens, measured.plan.batch_size),
      fmt::format("generation from {}, batch 1", measured.late_position),
      fmt::format("scoring of {}", measured.plan.context),
  };
  return titles[static_cast<int>(work)];
}

/// Of the machine's limits, from 0 to 1.
struct Shares {
  double multiply = 0;
  double read = 0;  ///< Only for generation.
};

/// The least that a pass reads of the weights: no table of positions, and at int8 with few rows,
/// half of the head.
double least_weight_bytes(const gpt2::Plan& plan, int batch_size) {
  const gpt2::ModelShape& model = plan.model;
  const double width = model.width;
  const double layers = width * ((4 * width) + (2 * model.inner_width)) * model.layers;
  const double head = width * model.vocabulary;
  constexpr int most_rows_on_half_head = 6;
  if (plan.precision == gpt2::Precision::int8)
    return layers + (batch_size <= most_rows_on_half_head ? head / 2 : head);
  return (layers + head) * (plan.precision == gpt2::Precision::f32 ? 4 : 2);
}

/// Operations count the linear layers alone. A pass reads the weights once, and each request's
/// keys and values so far.
Shares shares_of(Work work, const Measurements& measured) {
  const Limits& limits = *measured.limits;
  const gpt2::ModelShape& model = measured.plan.model;
  const double rate = measured.timings.at(work).rate();
  const double width = model.width;
  const double operations = (2 * width * ((4 * width) + (2 * model.inner_width)) * model.layers) +
                            (work == Work::prompt ? 0 : 2 * width * model.vocabulary);
  const double multiply_limit = measured.plan.precision == gpt2::Precision::int8
                                    ? limits.int8_operations_per_second
                                    : limits.f32_operations_per_second;
  Shares shares{.multiply = rate * operations / multiply_limit};
  if (work == Work::prompt || work == Work::scoring) return shares;

  const int start = work == Work::late ? measured.late_position : 1;
  const double position_bytes =
      2 * width * model.layers * (measured.plan.precision == gpt2::Precision::f32 ? 4 : 2);
  const Timing& timing = measured.timings.at(work);
  const int batch_size = work == Work::late ? 1 : measured.plan.batch_size;
  const double cache_bytes = position_bytes * (start + (measured.tokens / 2.0));
  const double bytes = (least_weight_bytes(measured.plan, batch_size) * timing.passes) +
                       (cache_bytes * std::min(timing.tokens, batch_size * timing.passes));
  shares.read = bytes / timing.seconds / limits.read_bytes_per_second;
  return shares;
}

/// Each stage's share of the time, and last what the engine did between them.
std::vector<std::pair<std::string, double>> profile_of(const Timing& timing) {
  std::vector<std::pair<std::string, double>> profile;
  double rest = 1;
  for (const auto& [stage, time] : timing.stages) {
    profile.emplace_back(stage, std::chrono::duration<double>(time).count() / timing.seconds);
    rest -= profile.back().second;
  }
  profile.emplace_back("sampling and scheduling", rest);
  return profile;
}

std::string row(const std::string& name, const std::string& value, const std::string& note = "") {
  return fmt::format("{:<36}{:>16}{}{}\n", name, value, note.empty() ? "" : "  ", note);
}

std::string nearest_limit(const Shares& shares) {
  return fmt::format("{:.0f}% of the {} rate", 100 * std::max(shares.read, shares.multiply),
                     shares.read > shares.multiply ? "read" : "multiply");
}

}  // namespace

std::string report_as_text(const Measurements& measured) {
  std::string text;
  for (const auto& [work, timing] : measured.timings) {
    text += row(title_of(work, measured), fmt::format("{:.1f} tokens/s", timing.rate()),
                measured.limits ? nearest_limit(shares_of(work, measured)) : "");
    if (!measured.profile) continue;
    for (const auto& [stage, share] : profile_of(timing)) {
      if (share == 0) continue;
      text += row("  " + stage, fmt::format("{:.1f} us/token", 1e6 * share / timing.rate()),
                  fmt::format("{:.1f}%", 100 * share));
    }
  }
  text += row("first token, with the load", fmt::format("{:.3f} s", measured.first_token_seconds)) +
          row("peak memory", size_text(measured.peak_bytes));
  if (const std::optional<Limits>& limits = measured.limits) {
    text += row("read rate", fmt::format("{:.1f} GB/s", limits->read_bytes_per_second / 1e9)) +
            row("multiply rate, f32",
                fmt::format("{:.0f} GOP/s", limits->f32_operations_per_second / 1e9)) +
            row("multiply rate, int8",
                fmt::format("{:.0f} GOP/s", limits->int8_operations_per_second / 1e9));
  }
  return text;
}

std::string report_as_json(const Measurements& measured) {
  Json report = {
      {"model", measured.model},
      {"device", measured.plan.device},
      {"precision", name_of(measured.plan.precision)},
      {"threads", measured.plan.threads},
      {"batch_size", measured.plan.batch_size},
      {"draft", measured.plan.draft},
      {"rounds", measured.rounds},
      {"prompt_tokens", measured.prompt_tokens},
      {"tokens", measured.tokens},
      {"late_position", measured.late_position},
      {"load_seconds", measured.load_seconds},
      {"first_token_seconds", measured.first_token_seconds},
      {"peak_bytes", measured.peak_bytes},
  };
  if (const std::optional<Limits>& limits = measured.limits) {
    report["limits"] = {{"read_bytes_per_second", limits->read_bytes_per_second},
                        {"f32_operations_per_second", limits->f32_operations_per_second},
                        {"int8_operations_per_second", limits->int8_operations_per_second}};
  }
  for (const auto& [work, timing] : measured.timings) {
    const std::string key = key_of(work);
    report[key + "_tokens_per_second"] = timing.rate();
    if (work == Work::generation || work == Work::late) {
      report[key + "_tokens_per_pass"] = double(timing.tokens) / std::max(timing.passes, 1);
    }
    if (measured.limits) {
      const Shares shares = shares_of(work, measured);
      report["shares"][key + "_multiply"] = shares.multiply;
      if (shares.read > 0) report["shares"][key + "_read"] = shares.read;
    }
    if (!measured.profile) continue;
    for (const auto& [stage, share] : profile_of(timing)) report["profile"][key][stage] = share;
  }
  return json_line(report);
}

}  // namespace cli
