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

const char* name_of(Finish finish) {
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

const char* name_of(ErrorCode code) {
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

Json start_record(const Label& label) {
  Json record = {{"index", label.index}};
  if (label.id) record["id"] = *label.id;
  for (const Cell& cell : label.cells) record["columns"][cell.column] = cell.text;
  return record;
}

/// As OpenAI's scripts print it.
std::string banner(std::uint64_t number) {
  const std::string rule(40, '=');
  return concat(rule, " SAMPLE ", number, ' ', rule, '\n');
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

Json words_as_json(const gpt2::Scores& scores) {
  Json words = Json::array();
  for (const gpt2::Word& word : scores.words) {
    words.push_back({{"word", scores.text.substr(word.offset, word.size)},
                     {"offset", word.offset},
                     {"first_token", word.first_token},
                     {"tokens", word.tokens},
                     {"surprisal_bits", word.surprisal_bits}});
  }
  return words;
}

}  // namespace

Renderer samples_as_text(std::string prompt, std::optional<std::uint64_t> first_banner) {
  return [prompt = std::move(prompt), first_banner,
          begun = std::set<int>()](const Event& event) mutable {
    std::string text;
    if (begun.insert(event.sample).second) {
      if (first_banner) text = banner(*first_banner + static_cast<std::uint64_t>(event.sample));
      text += prompt;
    }
    text += event.text;
    if (!event.finish) return text;
    begun.erase(event.sample);
    return text + '\n';
  };
}

Renderer samples_as_json(const Label& label, const gpt2::Request& request) {
  return [label, heal = request.heal, logprobs = request.logprobs.has_value(),
          samples = std::map<int, Sample>()](const Event& event) mutable {
    Sample& sample = samples[event.sample];
    sample.text += event.text;
    if (event.token) sample.tokens.push_back(*event.token);
    if (event.token && logprobs) sample.add_logprobs(event);
    if (!event.finish) return std::string();

    Json record = start_record(label);
    record["sample"] = event.sample;
    record["text"] = sample.text;
    record["tokens"] = sample.tokens;
    record["prompt_tokens"] = event.prompt_tokens;
    record["truncated_tokens"] = event.truncated_tokens;
    record["finish"] = name_of(*event.finish);
    record["seed"] = event.seed;
    if (heal) record["healed_tokens"] = event.healed_tokens;
    if (logprobs) {
      record["logprobs"] = sample.logprobs;
      record["top_logprobs"] = sample.top_logprobs;
    }
    samples.erase(event.sample);
    return json_line(record);
  };
}

Renderer scores_as_json(const Label& label, const gpt2::ScoreRequest& request) {
  return [label, words = request.words](const Event& event) {
    if (event.finish == Finish::cancelled) {
      return error_as_json(label, {ErrorCode::cancelled, "interrupted"});
    }
    if (event.scores == nullptr) return std::string();
    const gpt2::Scores& scores = *event.scores;
    Json ranks = Json::array();
    for (const int rank : scores.ranks) ranks.push_back(rank > 0 ? Json(rank) : Json());

    Json record = start_record(label);
    record["tokens"] = scores.tokens;
    record["logprobs"] = scores.logprobs;
    record["ranks"] = std::move(ranks);
    record["logprob"] = scores.logprob;
    record["scored"] = scores.scored;
    record["perplexity"] = scores.perplexity;
    record["greedy"] = scores.greedy;
    record["text"] = scores.text;
    record["offsets"] = scores.offsets;
    if (words) record["words"] = words_as_json(scores);
    return json_line(record);
  };
}

std::string error_as_json(const Label& label, const gpt2::Error& error) {
  Json record = start_record(label);
  record["error"] = {{"code", name_of(error.code)}, {"message", error.message}};
  return json_line(record);
}

}  // namespace cli
