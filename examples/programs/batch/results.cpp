#include "batch/results.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "terminal/format.hpp"

namespace cli {
namespace {

using gpt2::ErrorCode;
using gpt2::Event;
using gpt2::Finish;

const char* finish_name(Finish finish) {
  switch (finish) {
    case Finish::length:
      return "length";
    case Finish::eos:
      return "eos";
    case Finish::stop:
      return "stop";
    case Finish::cancelled:
      return "cancelled";
    case Finish::error:
      break;
  }
  return "error";
}

const char* code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_input:
      return "invalid_input";
    case ErrorCode::bad_model:
    case ErrorCode::no_vocabulary:
    case ErrorCode::no_base:
      return "bad_model";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device:
      return "device";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::busy:
      return "busy";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

std::string record_line(const Label& label, const Json& fields) {
  return start_record(label) + json_line(fields).substr(1);
}

/// As OpenAI's scripts print it.
std::string banner(std::uint64_t number) {
  const std::string rule(40, '=');
  return fmt::format("{0} SAMPLE {1} {0}\n", rule, number);
}

struct Sample {
  void add_logprobs(const Event& event) {
    logprobs.push_back(event.logprob);
    auto& top = top_logprobs.emplace_back();
    for (const auto [token, logprob] : event.top_logprobs) top.emplace_back(token, logprob);
  }

  std::string text;
  std::vector<gpt2::Token> tokens;
  std::vector<float> logprobs;
  std::vector<std::vector<std::pair<gpt2::Token, float>>> top_logprobs;
};

}  // namespace

Renderer samples_as_text(std::string prompt, std::optional<std::uint64_t> first_banner) {
  return [prompt = std::move(prompt), first_banner, begun = std::set<int>()](
             const Event& event, const Write& write) mutable {
    if (begun.insert(event.sample).second) {
      if (first_banner) write(banner(*first_banner + static_cast<std::uint64_t>(event.sample)));
      write(prompt);
    }
    write(event.text);
    if (!event.finish) return;
    begun.erase(event.sample);
    write("\n");
  };
}

Renderer samples_as_json(const Label& label, const gpt2::Request& request) {
  return [label, heal = request.heal, logprobs = request.logprobs.has_value(),
          samples = std::map<int, Sample>()](const Event& event, const Write& write) mutable {
    Sample& sample = samples[event.sample];
    sample.text += event.text;
    if (event.token) sample.tokens.push_back(*event.token);
    if (event.token && logprobs) sample.add_logprobs(event);
    if (!event.finish) return;

    Json record;
    record["sample"] = event.sample;
    record["text"] = sample.text;
    record["tokens"] = sample.tokens;
    record["prompt_tokens"] = event.prompt_tokens;
    record["truncated_tokens"] = event.truncated_tokens;
    record["finish"] = finish_name(*event.finish);
    record["seed"] = event.seed;
    if (heal) record["healed_tokens"] = event.healed_tokens;
    if (event.choice) {
      record["choice"] = *event.choice;
      record["choice_logprobs"] =
          std::vector<float>(event.choice_logprobs.begin(), event.choice_logprobs.end());
    }
    if (logprobs) {
      record["logprobs"] = sample.logprobs;
      record["top_logprobs"] = sample.top_logprobs;
    }
    samples.erase(event.sample);
    write(record_line(label, record));
  };
}

std::string error_as_json(const Label& label, const gpt2::Error& error) {
  return record_line(
      label,
      {{"error", {{"code", code_name(error.code)}, {"message", with_flags(error.message)}}}});
}

std::string start_record(const Label& label) {
  std::string start = fmt::format(R"({{"index":{},)", label.index);
  if (!label.id.empty()) start += fmt::format(R"("id":{},)", label.id);
  if (!label.column.empty()) start += fmt::format(R"("column":{},)", json_text(label.column));
  if (!label.rows.empty() && !label.rows.front().empty()) {
    start += fmt::format(R"("columns":{},)", json_text(cells_as_json(label.rows.front())));
  }
  return start;
}

Json cells_as_json(std::span<const Cell> cells) {
  // The names are known to differ, so no key needs to be looked up.
  Json::object_t object;
  for (const Cell& cell : cells) object.emplace_back(cell.column, cell.text);
  return object;
}

}  // namespace cli
