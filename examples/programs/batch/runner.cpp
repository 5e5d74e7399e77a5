#include "batch/runner.hpp"

#include <algorithm>
#include <utility>

#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

using namespace std::chrono_literals;

/// Short enough that text flows, and that Ctrl-C and new input are seen at once.
constexpr auto time_slice = 20ms;

/// For each engine. A job that needs more runs alone, and so its results are written at once.
constexpr std::size_t most_running_bytes = std::size_t{8} << 20U;

std::string subject_of(const Label& label) {
  return label.line_number > 0 ? fmt::format("line {}", label.line_number) : "";
}

/// A rough figure for what a job holds while it runs, and while its results wait for their turn.
std::size_t bytes_held(const AnyRequest& any, std::size_t input_bytes) {
  const auto* request = std::get_if<gpt2::Request>(&any);
  // Scores take some 50 bytes for a token and its share of a word.
  if (request == nullptr) return 16 * input_bytes;
  // A high `max_tokens` mostly stands for "until the text ends".
  const double tokens = std::clamp(request->max_tokens, 0, 1024);
  const double token_bytes = 16 + (request->logprobs ? 32 * (*request->logprobs + 1.0) : 0);
  const double bytes = request->samples * (static_cast<double>(input_bytes) + tokens * token_bytes);
  return static_cast<std::size_t>(std::clamp(bytes, 0.0, 1e9));
}

}  // namespace

void Runner::run(Job job) {
  if (fleet_.size() > 1) {
    say(Level::warning, "one request runs on one card; to use them all, give several in --input");
  }
  prepare({}, std::move(job), 0);
  submit();
  while (!running_.empty() && !interrupted()) step();

  const bool unfinished = !running_.empty();
  if (unfinished) stop();
  say(Level::info, speed());
  if (unfinished) check_interrupt();
}

void Runner::run(BatchFile& file, const MakeJob& make_job) {
  ProgressBar bar("running");
  while ((!file.ended() || next_ || !running_.empty()) && !interrupted()) {
    fill(file, make_job);
    step();

    // On a terminal the results show the progress themselves, and a bar would run through them.
    if (output_is_terminal() || jobs_ == 0) continue;
    const std::size_t done = output_.current().job;
    std::optional<double> share = file.share_read();
    if (share) *share *= static_cast<double>(done) / static_cast<double>(jobs_);
    bar.show(share, fmt::format("{}, {}", counted(done, "line"), counted(tokens_, "token")));
  }

  // After Ctrl-C, plain text needs its line ended. JSON is never half written.
  if (!running_.empty() && (output_.last_held() || !json_)) stop();
  if (jobs_ == 0 && !interrupted()) say(Level::warning, "the input has no lines");
  say(Level::info, fmt::format("{}, {}", counted(output_.current().job, "line"), speed()));
  check_interrupt();
  if (errors_ > 0) {
    fail(error_code_, "{} in {}{}", counted(errors_, "error"), counted(jobs_, "line"),
         json_ ? R"(; each has an "error" in the output)" : "");
  }
}

/// Submits lines for as long as the engines and the memory have room.
void Runner::fill(BatchFile& file, const MakeJob& make_job) {
  const Clock::time_point deadline = Clock::now() + 5 * time_slice;
  while (fleet_.has_room() && !output_.crowded(running_input_bytes_) && !busy_ && !interrupted()) {
    // Lines may be slow to prepare, and those that are running must not wait for them all.
    if (!running_.empty() && Clock::now() > deadline) return;
    // Input is waited for only when there is nothing else to do.
    const std::optional<BatchLine> line =
        next_ ? std::nullopt : file.next(running_.empty() ? 100ms : 0ms);
    if (!line && !next_) return;
    const Label& label = line ? line->label : next_->label;
    const std::size_t number = line ? jobs_++ : next_->number;
    const Subject subject(subject_of(label));
    try {
      if (line) prepare(label, make_job(*line), line->bytes());
      next_->number = number;
      if (!submit()) return;
    } catch (const Failure& failure) {
      report(label, {number, 0}, {failure.code(), failure.what()});
      output_.finish({number, 0}, 1);
      next_.reset();
    }
  }
}

void Runner::prepare(const Label& label, Job job, std::size_t input_bytes) {
  next_ = Task{.label = label,
               .bytes = bytes_held(job.request, input_bytes) + job.grammar_bytes,
               .input_bytes = input_bytes};
  if (const auto* request = std::get_if<gpt2::Request>(&job.request)) {
    next_->first_sample = request->first_sample;
    next_->samples = request->samples;
    next_->constrained = request->constraint != nullptr;
  }
  next_->job = std::move(job);
}

/// False if the next job must wait until another has ended.
bool Runner::submit() {
  const bool fits = running_bytes_ + next_->bytes <= most_running_bytes * fleet_.size();
  if (!fits && running_.size() >= fleet_.size()) return false;
  const std::optional<gpt2::RequestId> id = fleet_.submit(next_->job.request);
  busy_ = !id;
  if (busy_) {
    say_once(Level::debug, "the engine's queue is full, so this line waits for room");
    return false;
  }
  next_->job.request = {};
  running_bytes_ += next_->bytes;
  running_input_bytes_ += next_->input_bytes;
  running_.emplace(*id, *std::exchange(next_, {}));
  return true;
}

void Runner::step() {
  const Clock::time_point start = Clock::now();
  const std::span<const gpt2::Event> events = fleet_.step(time_slice);
  time_ += Clock::now() - start;
  for (const gpt2::Event& event : events) handle(event);
}

void Runner::handle(const gpt2::Event& event) {
  Task& task = running_.at(event.request);
  const Place place{task.number, event.sample - task.first_sample};
  if (last_ && *last_ < place) return;

  if (event.truncated_tokens > 0 && !std::exchange(task.cut_reported, true)) {
    const Subject subject(subject_of(task.label));
    say_once(Level::warning, fmt::format("the prompt was cut to fit the context: {} of its {} "
                                         "tokens are left out; --keep N pins its start",
                                         event.truncated_tokens, event.prompt_tokens));
  }
  if (task.constrained && event.finish == gpt2::Finish::length) {
    const Subject subject(subject_of(task.label));
    say_once(Level::warning,
             "a text was cut off, so it may not fit its pattern, schema or grammar; raise "
             "--max-tokens, or bound the rule's strings and lists");
  }
  if (event.token) ++tokens_;
  if (event.scores != nullptr) tokens_ += event.scores->tokens.size();

  if (event.error != nullptr) {
    report(task.label, place, *event.error);
  } else {
    // A short result goes out in one write, and a book's in many.
    constexpr std::size_t most_buffered = std::size_t{64} << 10U;
    std::string buffer;
    task.job.render(event, [&](std::string_view piece) {
      buffer += piece;
      if (buffer.size() >= most_buffered) output_.append(place, std::exchange(buffer, {}));
    });
    output_.append(place, buffer);
  }
  if (!event.finish) return;
  output_.finish(place, task.samples);
  if (++task.finished < task.samples) return;
  running_bytes_ -= task.bytes;
  running_input_bytes_ -= task.input_bytes;
  running_.erase(event.request);
  busy_ = false;
}

void Runner::report(const Label& label, Place place, gpt2::Error error) {
  if (label.line_number == 0) throw Failure(error);
  error.message = fmt::format("{}: {}", subject_of(label), error.message);
  if (error.code != ErrorCode::invalid_input) error_code_ = error.code;

  // JSON output has every error, so stderr needs only the first few.
  constexpr std::uint64_t most_repeated = 5;
  if (++errors_ <= most_repeated || !json_) say(Level::error, error.message);
  if (json_) output_.append(place, error_as_json(label, error));
}

void Runner::stop() {
  const Place last = output_.last_held().value_or(output_.current());
  last_ = last;
  for (const auto& [id, task] : running_) fleet_.cancel(id);
  while (!(last < output_.current()) && !fleet_.idle()) step();
}

std::string Runner::speed() const {
  const double seconds = std::chrono::duration<double>(time_).count();
  const double rate = seconds > 0 ? static_cast<double>(tokens_) / seconds : 0;
  return fmt::format("{} in {:.2f} s, {:.1f} tokens/s", counted(tokens_, "token"), seconds, rate);
}

}  // namespace cli
