#include "bench/report.hpp"

#include <iomanip>
#include <nlohmann/json.hpp>

#include "common/format.hpp"
#include "common/json.hpp"
#include "common/model_flags.hpp"

namespace cli {
namespace {

/// Of the machine's limits, from 0 to 1.
struct Shares {
  double prompt_multiply = 0;
  double generation_read = 0;
  double generation_multiply = 0;
  double late_read = 0;
};

/// Operations count the linear layers alone. A pass reads the weights once, and each request's
/// keys and values so far.
Shares shares_of(const Measurements& measured, const Limits& limits) {
  const gpt2::ModelShape& model = measured.plan.model;
  const double width = model.width;
  const double layer_operations =
      2 * width * ((4 * width) + (2 * model.inner_width)) * model.layers;
  const double head_operations = 2 * width * model.vocabulary;
  const double multiply_limit = measured.precision == gpt2::Precision::int8
                                    ? limits.int8_operations_per_second
                                    : limits.f32_operations_per_second;

  const double position_bytes =
      2 * width * model.layers * (measured.precision == gpt2::Precision::f32 ? 4 : 2);
  const auto read_share = [&](double rate, int requests, int start) {
    const double token_bytes = (static_cast<double>(measured.plan.weights_bytes) / requests) +
                               (position_bytes * (start + (measured.tokens / 2.0)));
    return rate * token_bytes / limits.read_bytes_per_second;
  };
  return {
      .prompt_multiply = measured.prompt_rate * layer_operations / multiply_limit,
      .generation_read = read_share(measured.generation_rate, measured.plan.batch_size, 1),
      .generation_multiply =
          measured.generation_rate * (layer_operations + head_operations) / multiply_limit,
      .late_read = read_share(measured.late_rate, 1, measured.late_position),
  };
}

std::string row(const std::string& name, const std::string& value, const std::string& note = "") {
  return concat(std::left, std::setw(36), name, std::right, std::setw(16), value,
                note.empty() ? "" : "  ", note, '\n');
}

}  // namespace

std::string report_as_text(const Measurements& measured) {
  const Shares shares = measured.limits ? shares_of(measured, *measured.limits) : Shares{};
  const auto speed = [](double rate) { return fixed(rate, 1) + " tokens/s"; };
  const auto share = [&](double part, const char* limit) {
    return measured.limits ? concat(fixed(100 * part, 0), "% of the ", limit, " rate") : "";
  };
  std::string text =
      row(concat("prompt of ", measured.prompt_tokens), speed(measured.prompt_rate),
          share(shares.prompt_multiply, "multiply")) +
      row(concat("generation of ", measured.tokens, ", batch ", measured.plan.batch_size),
          speed(measured.generation_rate),
          shares.generation_read >= shares.generation_multiply
              ? share(shares.generation_read, "read")
              : share(shares.generation_multiply, "multiply")) +
      row(concat("generation from ", measured.late_position, ", batch 1"),
          speed(measured.late_rate), share(shares.late_read, "read")) +
      row("first token, with the load", fixed(measured.first_token_seconds, 3) + " s") +
      row("peak memory", size_text(measured.peak_bytes));
  if (const std::optional<Limits>& limits = measured.limits) {
    text +=
        row("read rate", fixed(limits->read_bytes_per_second / 1e9, 1) + " GB/s") +
        row("multiply rate, f32", fixed(limits->f32_operations_per_second / 1e9, 0) + " GOP/s") +
        row("multiply rate, int8", fixed(limits->int8_operations_per_second / 1e9, 0) + " GOP/s");
  }
  return text;
}

std::string report_as_json(const Measurements& measured) {
  Json report = {
      {"model", measured.model},
      {"device", measured.plan.device},
      {"precision", name_of(measured.precision)},
      {"threads", measured.plan.threads},
      {"batch_size", measured.plan.batch_size},
      {"rounds", measured.rounds},
      {"prompt_tokens", measured.prompt_tokens},
      {"tokens", measured.tokens},
      {"late_position", measured.late_position},
      {"prompt_tokens_per_second", measured.prompt_rate},
      {"generation_tokens_per_second", measured.generation_rate},
      {"late_generation_tokens_per_second", measured.late_rate},
      {"load_seconds", measured.load_seconds},
      {"first_token_seconds", measured.first_token_seconds},
      {"peak_bytes", measured.peak_bytes},
  };
  if (const std::optional<Limits>& limits = measured.limits) {
    const Shares shares = shares_of(measured, *limits);
    report["limits"] = {{"read_bytes_per_second", limits->read_bytes_per_second},
                        {"f32_operations_per_second", limits->f32_operations_per_second},
                        {"int8_operations_per_second", limits->int8_operations_per_second}};
    report["shares"] = {{"prompt_multiply", shares.prompt_multiply},
                        {"generation_read", shares.generation_read},
                        {"generation_multiply", shares.generation_multiply},
                        {"late_generation_read", shares.late_read}};
  }
  return json_line(report);
}

}  // namespace cli
