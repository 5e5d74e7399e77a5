// The C functions that need no engine. Each is one call of the C++ API.
#include <algorithm>
#include <optional>

#include "c/boundary.hpp"
#include "c/inputs.hpp"
#include "c/outputs.hpp"
#include "gpt2/gpt2.hpp"

namespace {

using namespace gpt2;
using namespace gpt2::c;

template <class Work>
gpt2_error* give_plan(gpt2_plan** out, Work work) {
  return give(out, "plan", [&] { return new_plan(checked(work())); });
}

/// Copies as much as fits before a zero, and returns the whole size.
std::size_t write_text(std::string_view text, std::span<char> into) {
  if (!into.empty()) into[text.copy(into.data(), into.size() - 1)] = '\0';
  return text.size();
}

/// The start of a view, with its size in `*size` if that is wanted.
template <class View>
auto start_of(View view, std::size_t* size) {
  if (size != nullptr) *size = view.size();
  return view.data();
}

Tokenizer or_empty(const gpt2_tokenizer* tokenizer) {
  return tokenizer != nullptr ? tokenizer->tokenizer : Tokenizer();
}

}  // namespace

const char* gpt2_version() { return version.data(); }
int32_t gpt2_numerics_version() { return numerics_version; }

void gpt2_free_error(gpt2_error* error) { delete_error(error); }
void gpt2_free_constraint(gpt2_constraint* constraint) { delete constraint; }

// Models

gpt2_error* gpt2_open_model(const char* path, const gpt2_options* options, gpt2_model** model) {
  return give(model, "model", [&] {
    return new gpt2_model{checked(Model::open(path_of(path), options_of(options)))};
  });
}

gpt2_error* gpt2_open_model_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                                  gpt2_model** model) {
  return give(model, "model", [&] {
    return new gpt2_model{checked(Model::open(files_of(files, count), options_of(options)))};
  });
}

void gpt2_close_model(gpt2_model* model) { delete model; }

// Plans

gpt2_error* gpt2_plan_engine(const char* path, const gpt2_options* options, gpt2_plan** plan) {
  return give_plan(plan, [&] { return gpt2::plan(path_of(path), options_of(options)); });
}

gpt2_error* gpt2_plan_engine_files(const gpt2_file* files, size_t count,
                                   const gpt2_options* options, gpt2_plan** plan) {
  return give_plan(plan, [&] { return gpt2::plan(files_of(files, count), options_of(options)); });
}

gpt2_error* gpt2_plan_model(const char* path, const gpt2_options* options, gpt2_plan** plan) {
  return give_plan(plan, [&] { return Model::plan(path_of(path), options_of(options)); });
}

gpt2_error* gpt2_plan_model_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                                  gpt2_plan** plan) {
  return give_plan(plan, [&] { return Model::plan(files_of(files, count), options_of(options)); });
}

gpt2_error* gpt2_plan_on_model(const gpt2_model* model, const gpt2_options* options,
                               gpt2_plan** plan) {
  return give_plan(
      plan, [&] { return gpt2::plan(required(model, "model")->model, options_of(options)); });
}

gpt2_error* gpt2_plan_of_model(const gpt2_model* model, gpt2_plan** plan) {
  return give(plan, "plan", [&] { return new_plan(required(model, "model")->model.plan()); });
}

// Tokenizers

gpt2_error* gpt2_open_tokenizer(const char* path, gpt2_tokenizer** tokenizer) {
  return gpt2_open_adapter_tokenizer(path, nullptr, tokenizer);
}

gpt2_error* gpt2_open_adapter_tokenizer(const char* path, const char* base,
                                        gpt2_tokenizer** tokenizer) {
  return give(tokenizer, "tokenizer", [&] {
    return new gpt2_tokenizer{
        checked(Tokenizer::open(path_of(path), path_of(base != nullptr ? base : "")))};
  });
}

gpt2_error* gpt2_open_tokenizer_files(const gpt2_file* files, size_t count,
                                      gpt2_tokenizer** tokenizer) {
  return give(tokenizer, "tokenizer",
              [&] { return new gpt2_tokenizer{checked(Tokenizer::open(files_of(files, count)))}; });
}

gpt2_error* gpt2_tokenizer_of_model(const gpt2_model* model, gpt2_tokenizer** tokenizer) {
  return give(tokenizer, "tokenizer",
              [&] { return new gpt2_tokenizer{required(model, "model")->model.tokenizer()}; });
}

void gpt2_close_tokenizer(gpt2_tokenizer* tokenizer) { delete tokenizer; }

gpt2_error* gpt2_tokenizer_encode(const gpt2_tokenizer* tokenizer, const char* text, size_t size,
                                  int32_t special_tokens, int32_t whole_text, gpt2_token* tokens,
                                  size_t capacity, size_t* count) {
  return give(count, "count", [&] {
    const std::span from = array_of(text, size, "text");
    const std::span into = array_of(tokens, capacity, "tokens");
    const EncodeOptions options = {.special_tokens = special_tokens != 0,
                                   .whole_text = whole_text != 0};
    const Tokenizer& encoder = required(tokenizer, "tokenizer")->tokenizer;
    const std::vector<Token> all = checked(encoder.encode({from.data(), from.size()}, options));
    std::copy_n(all.begin(), std::min(all.size(), into.size()), into.begin());
    return all.size();
  });
}

gpt2_error* gpt2_tokenizer_decode(const gpt2_tokenizer* tokenizer, const gpt2_token* tokens,
                                  size_t count, char* text, size_t capacity, size_t* size) {
  return give(size, "size", [&] {
    const Tokenizer& decoder = required(tokenizer, "tokenizer")->tokenizer;
    const std::span into = array_of(text, capacity, "text");
    return write_text(checked(decoder.decode(array_of(tokens, count, "tokens"))), into);
  });
}

int32_t gpt2_tokenizer_size(const gpt2_tokenizer* tokenizer) { return or_empty(tokenizer).size(); }

gpt2_token gpt2_tokenizer_start_token(const gpt2_tokenizer* tokenizer) {
  return or_empty(tokenizer).start_token().value_or(-1);
}

const gpt2_token* gpt2_tokenizer_end_tokens(const gpt2_tokenizer* tokenizer, size_t* count) {
  return start_of(or_empty(tokenizer).end_tokens(), count);
}

const char* gpt2_tokenizer_bytes(const gpt2_tokenizer* tokenizer, gpt2_token token, size_t* size) {
  const std::string_view bytes = or_empty(tokenizer).bytes(token);
  return start_of(bytes.empty() ? std::string_view("") : bytes, size);
}

// Converting and diagnosing

gpt2_error* gpt2_convert(const char* path, const char* output, const gpt2_options* options,
                         uint64_t* size) {
  uint64_t unwanted = 0;
  return give(size != nullptr ? size : &unwanted, "size", [&] {
    return checked(convert(path_of(path), path_of(output, "output"), options_of(options)));
  });
}

gpt2_error* gpt2_converted_precision(const char* path, int32_t* precision) {
  return error_of([&] {
    *required(precision, "precision") = -1;
    if (const auto found = checked(converted_precision(path_of(path)))) *precision = int(*found);
  });
}

gpt2_error* gpt2_adapter_base(const char* path, char* base, size_t capacity, size_t* size) {
  return give(size, "size", [&] {
    const std::span into = array_of(base, capacity, "base");
    return write_text(checked(adapter_base(path_of(path))).value_or(""), into);
  });
}

gpt2_error* gpt2_diagnose(int32_t gpu, gpt2_diagnosis** diagnosis) {
  return give(diagnosis, "diagnosis", [&] {
    return new_diagnosis(checked(diagnose(gpu == -1 ? std::nullopt : std::optional(gpu))));
  });
}
