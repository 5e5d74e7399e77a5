// A request to score, checked and with room for its results.
//
// A long text is read through windows of one context, `stride` apart. Each token is scored once,
// in the first window that holds it, and so with as much before it as the windows allow. Its
// hidden states come from the first window that holds it too.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "engine/scheduler.hpp"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"
#include "sampling/encoder.hpp"

namespace gpt2::engine {

/// How likely a word's end is at a position, as natural logs. The text's end counts as either.
struct Boundary {
  float word_ends = 0;
  float word_goes_on = 0;
};

class ScoredText {
 public:
  /// Fails as `invalid_input`, saying what is wrong and what is allowed.
  ScoredText(ScoreRequest request, const sampling::Encoder& encoder, const Plan& plan);
  ScoredText(const ScoredText&) = delete;
  ScoredText& operator=(const ScoredText&) = delete;

  /// At least one, which may have no tokens.
  int windows() const { return last_window_ - first_window_ + 1; }
  std::size_t window_start(int window) const { return (first_window_ + window) * stride_; }
  Prompt window_prompt(int window) const;
  /// Adds what the scheduler does not know of a window's row: its entropy and hidden states.
  void describe(int window, model::Row& row) const;
  bool has_finite_states(std::size_t index) const;

  /// Whether the token at `index` is one to score.
  bool wants(std::size_t index) const {
    return index >= first_scored_ && index < scores.tokens.size();
  }
  /// Adds the scores that have come to the totals and the words. It goes in the text's order,
  /// whichever window ran first, and as they come, so that no turn sums a whole book.
  void catch_up();
  /// Once all windows are done.
  void add_up();
  std::uint64_t memory_bytes() const;

  Scores scores;
  decltype(ScoreRequest::on_logits) on_logits;
  std::vector<Boundary> boundaries;  ///< After each token, if words are to be corrected.

 private:
  /// Positions in the text.
  struct Range {
    std::size_t first = 0;
    std::size_t end = 0;

    bool empty() const { return first >= end; }
    bool holds(std::size_t position) const { return position >= first && position < end; }
  };

  /// Returns where the context's tokens start, and where the text's do.
  std::pair<std::size_t, std::size_t> read_tokens(ScoreRequest& request,
                                                  const sampling::Encoder& encoder);
  void make_room_for_states(const std::vector<int>& layers, const ModelShape& shape);
  std::size_t first_target(std::size_t window) const;
  int window_of(std::size_t target) const;
  bool wants_logits() const { return on_logits || !boundaries.empty(); }
  Range rows_for_head(int window) const;
  Range rows_for_states(int window) const;
  double surprisal_bits(std::size_t number) const;

  std::size_t context_;
  std::size_t stride_;
  std::size_t first_scored_ = 1;
  std::size_t words_done_ = 0;
  int first_window_ = 0;
  int last_window_ = 0;
  model::HiddenStates hidden_;      ///< It points into `scores`.
  int layers_ = model::all_layers;  ///< That its rows need.
  std::vector<bool> starts_word_;   ///< For each token, if words are to be corrected.
};

/// What is wrong where a context and its continuation meet, or nothing.
std::string_view fault_at_joint(std::string_view context, std::string_view continuation);

}  // namespace gpt2::engine
