#include "c/outputs.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "c/boundary.hpp"

namespace gpt2::c {
namespace {

static_assert(GPT2_ERROR_INVALID_INPUT == code_of(ErrorCode::invalid_input) &&
              GPT2_ERROR_BAD_MODEL == code_of(ErrorCode::bad_model) &&
              GPT2_ERROR_OUT_OF_MEMORY == code_of(ErrorCode::out_of_memory) &&
              GPT2_ERROR_DEVICE == code_of(ErrorCode::device) &&
              GPT2_ERROR_CANCELLED == code_of(ErrorCode::cancelled) &&
              GPT2_ERROR_BUSY == code_of(ErrorCode::busy) &&
              GPT2_ERROR_INTERNAL == code_of(ErrorCode::internal) &&
              GPT2_ERROR_NO_VOCABULARY == code_of(ErrorCode::no_vocabulary) &&
              GPT2_ERROR_NO_BASE == code_of(ErrorCode::no_base));
static_assert(GPT2_FINISH_LENGTH == code_of(Finish::length) &&
              GPT2_FINISH_EOS == code_of(Finish::eos) &&
              GPT2_FINISH_STOP == code_of(Finish::stop) &&
              GPT2_FINISH_CANCELLED == code_of(Finish::cancelled) &&
              GPT2_FINISH_ERROR == code_of(Finish::error));

// Arrays of these two are handed over as they are.
static_assert(sizeof(gpt2_token_logprob) == sizeof(TokenLogprob) &&
              offsetof(gpt2_token_logprob, logprob) == offsetof(TokenLogprob, logprob));
static_assert(sizeof(gpt2_word) == sizeof(Word) &&
              offsetof(gpt2_word, size) == offsetof(Word, size) &&
              offsetof(gpt2_word, first_token) == offsetof(Word, first_token) &&
              offsetof(gpt2_word, tokens) == offsetof(Word, tokens) &&
              offsetof(gpt2_word, surprisal_bits) == offsetof(Word, surprisal_bits));

template <class T>
const T* data_or_null(const std::vector<T>& items) {
  return items.empty() ? nullptr : items.data();
}

gpt2_scores view_of(const Scores& scores, std::span<const float*> hidden) {
  for (std::size_t i = 0; i < hidden.size(); ++i) hidden[i] = scores.hidden[i].data();
  const bool has_states = !hidden.empty() && !scores.tokens.empty();
  return {.struct_size = sizeof(gpt2_scores),
          .logprob = scores.logprob,
          .perplexity = scores.perplexity,
          .scored = scores.scored,
          .token_count = scores.tokens.size(),
          .tokens = scores.tokens.data(),
          .logprobs = scores.logprobs.data(),
          .ranks = scores.ranks.data(),
          .text = scores.text.c_str(),
          .offsets = scores.offsets.data(),
          .words = reinterpret_cast<const gpt2_word*>(scores.words.data()),
          .word_count = scores.words.size(),
          .greedy = scores.greedy,
          .reserved = 0,
          .entropies = data_or_null(scores.entropies),
          .list_indices = data_or_null(scores.list_indices),
          .hidden = hidden.data(),
          .hidden_layer_count = hidden.size(),
          .hidden_width = has_states ? scores.hidden[0].size() / scores.tokens.size() : 0};
}

gpt2_plan view_of(const Plan& plan) {
  const ModelShape& shape = plan.model;
  return {.struct_size = sizeof(gpt2_plan),
          .refusal = plan.refusal.c_str(),
          .device = plan.device.c_str(),
          .fits = plan.fits,
          .batch_size = plan.batch_size,
          .context = plan.context,
          .threads = plan.threads,
          .precision = int(plan.precision),
          .cache_tokens = plan.cache_tokens,
          .draft = plan.draft,
          .model = {shape.layers, shape.heads, shape.width, shape.inner_width, shape.vocabulary,
                    shape.positions},
          .total_bytes = plan.total_bytes,
          .weights_bytes = plan.weights_bytes,
          .kv_bytes = plan.kv_bytes,
          .scratch_bytes = plan.scratch_bytes,
          .other_bytes = plan.other_bytes,
          .minimum_bytes = plan.minimum_bytes,
          .free_bytes = plan.free_bytes,
          .host_bytes = plan.host_bytes,
          .driver_bytes = plan.driver_bytes,
          .queue_bytes = plan.queue_bytes};
}

gpt2_verdict view_of(const Diagnosis::Verdict& verdict) {
  return {verdict.usable(), verdict.reason.c_str(), verdict.message.c_str(), verdict.fix.c_str()};
}

gpt2_library view_of(const Diagnosis::Library& library) {
  return {library.version.c_str(), library.file.c_str(), view_of(library.verdict)};
}

std::int64_t if_known(std::optional<std::uint64_t> bytes) {
  return bytes ? static_cast<std::int64_t>(*bytes) : -1;
}

gpt2_gpu view_of(const Diagnosis::Gpu& gpu, std::vector<gpt2_process>& users) {
  for (const auto& user : gpu.users)
    users.push_back({user.id, if_known(user.bytes), user.name.c_str()});
  return {.index = gpu.index.value_or(-1),
          .smi_index = gpu.smi_index.value_or(-1),
          .capability = gpu.capability != 0 ? gpu.capability : -1,
          .total_bytes = gpu.total_bytes != 0 ? if_known(gpu.total_bytes) : -1,
          .free_bytes = if_known(gpu.free_bytes),
          .name = gpu.name.c_str(),
          .uuid = gpu.uuid.c_str(),
          .users = users.data(),
          .user_count = users.size(),
          .verdict = view_of(gpu.verdict)};
}

gpt2_diagnosis view_of(const Diagnosis& diagnosis, std::span<const gpt2_gpu> gpus) {
  return {.struct_size = sizeof(gpt2_diagnosis),
          .cpu = view_of(diagnosis.cpu),
          .isa = diagnosis.isa.c_str(),
          .free_bytes = diagnosis.free_bytes,
          .cores = diagnosis.cores,
          .gpu = diagnosis.gpu.value_or(-1),
          .cuda = view_of(diagnosis.cuda),
          .driver = view_of(diagnosis.driver),
          .runtime = view_of(diagnosis.runtime),
          .cublas = view_of(diagnosis.cublas),
          .cudnn = view_of(diagnosis.cudnn),
          .nvml = view_of(diagnosis.nvml),
          .gpus = gpus.data(),
          .gpu_count = gpus.size()};
}

// Each of these two is C's struct, followed by what that points to.

struct OwnedPlan : gpt2_plan {
  explicit OwnedPlan(Plan plan) : gpt2_plan{}, source(std::move(plan)) {
    gpt2_plan::operator=(view_of(source));
  }
  Plan source;
};

struct OwnedDiagnosis : gpt2_diagnosis {
  explicit OwnedDiagnosis(Diagnosis diagnosis)
      : gpt2_diagnosis{}, source(std::move(diagnosis)), users(source.gpus.size()) {
    for (const auto& card : source.gpus) cards.push_back(view_of(card, users[cards.size()]));
    gpt2_diagnosis::operator=(view_of(source, cards));
  }
  Diagnosis source;
  std::vector<std::vector<gpt2_process>> users;
  std::vector<gpt2_gpu> cards;
};

}  // namespace

gpt2_plan* new_plan(Plan plan) { return new OwnedPlan(std::move(plan)); }
gpt2_diagnosis* new_diagnosis(Diagnosis diagnosis) {
  return new OwnedDiagnosis(std::move(diagnosis));
}

const gpt2_event* EventReader::next() noexcept {
  if (unread_.empty()) return nullptr;
  const Event& event = unread_.front();
  unread_ = unread_.subspan(1);

  const auto place = pending_.find(event.request);
  void* const user_data = place->second.user_data;
  const bool last = event.finish && --place->second.samples == 0;
  if (last) hidden_ = std::move(place->second.hidden);
  if (last) pending_.erase(place);

  if (event.error != nullptr) error_ = {code_of(event.error->code), event.error->message.c_str()};
  if (event.scores != nullptr) scores_ = view_of(*event.scores, hidden_);
  event_ = {.struct_size = sizeof(gpt2_event),
            .request = event.request,
            .text = event.text.empty() ? "" : event.text.data(),
            .text_size = event.text.size(),
            .sample = event.sample,
            .finish = event.finish ? code_of(*event.finish) : GPT2_FINISH_NONE,
            .error = event.error != nullptr ? &error_ : nullptr,
            .scores = event.scores != nullptr ? &scores_ : nullptr,
            .token = event.token.value_or(-1),
            .logprob = event.logprob,
            .top_logprobs = reinterpret_cast<const gpt2_token_logprob*>(event.top_logprobs.data()),
            .top_logprob_count = event.top_logprobs.size(),
            .seed = event.seed,
            .prompt_tokens = event.prompt_tokens,
            .truncated_tokens = event.truncated_tokens,
            .reused_tokens = event.reused_tokens,
            .healed_tokens = event.healed_tokens,
            .user_data = user_data,
            .last = last,
            .choice = event.choice.value_or(-1),
            .choice_logprobs = event.choice_logprobs.data(),
            .choice_count = event.choice_logprobs.size()};
  return &event_;
}

}  // namespace gpt2::c

void gpt2_free_plan(gpt2_plan* plan) { delete static_cast<gpt2::c::OwnedPlan*>(plan); }

void gpt2_free_diagnosis(gpt2_diagnosis* diagnosis) {
  delete static_cast<gpt2::c::OwnedDiagnosis*>(diagnosis);
}
