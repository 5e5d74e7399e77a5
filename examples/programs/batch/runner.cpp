#include "batch/runner.hpp"

#include <utility>

#include "system/signals.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"
#include "terminal/output.hpp"

namespace cli {
namespace {

using namespace std::chrono_literals;

/// Short enough that text flows, and that Ctrl-C and new input are seen at once.
constexpr auto time_slice = 20ms;

std::string name_of(const Label& label) {
  return label.line_number > 0 ? concat("line ", label.line_number) : "";
}

}  // namespace

void Runner::run(Job job) {
  if (fleet_.size() > 1) {
    say(Level::warning, "one request runs on one card; to use them all, give several in --input");
  }
  submit({}, std::move(job));
  while (!running_.empty() && !interrupted()) step();

  const bool unfinished = !running_.empty();
  if (unfinished) stop();
  say(Level::info, speed());
  if (unfinished) check_interrupt();
}

void Runner::run(BatchFile& file, const std::function<Job(const Entry&)>& make_job) {
  ProgressBar bar("running");
  std::size_t entries = 0;
  while ((!file.ended() || !running_.empty()) && !interrupted()) {
    while (has_room() && !interrupted()) {
      // Input is waited for only when there is nothing else to do.
      const std::optional<Entry> entry = file.next(running_.empty() ? 100ms : 0ms);
      if (!entry) break;
      ++entries;
      submit(*entry, make_job);
    }
    step();

    // On a terminal the results show the progress themselves, and a bar would run through them.
    if (output_is_terminal() || entries == 0) continue;
    const std::size_t done = output_.current().index;
    std::optional<double> share = file.share_read();
    if (share) *share *= static_cast<double>(done) / static_cast<double>(entries);
    bar.show(share, concat(counted(done, "line"), ", ", counted(tokens_, "token")));
  }

  // Text that is half written gets its line ended. JSON is never half written.
  if (!running_.empty() && (output_.last_held() || !json_)) stop();
  if (entries == 0 && !interrupted()) say(Level::warning, "the input has no lines");
  say(Level::info, concat(counted(output_.current().index, "line"), ", ", speed()));
  check_interrupt();
  if (errors_ > 0) {
    fail(error_code_, counted(errors_, "error"), " in ", counted(entries, "line"),
         json_ ? "; each has an \"error\" in the output" : "");
  }
}

bool Runner::has_room() const { return fleet_.has_room() && !output_.crowded(); }

void Runner::submit(const Entry& entry, const std::function<Job(const Entry&)>& make_job) {
  const Subject subject(name_of(entry.label));
  try {
    submit(entry.label, make_job(entry));
  } catch (const Failure& failure) {
    report(entry.label, 0, {failure.code(), failure.what()});
    output_.finish({entry.label.index, 0}, 1);
  }
}

void Runner::submit(const Label& label, Job job) {
  Running running{.label = label, .render = std::move(job.render)};
  if (auto* request = std::get_if<gpt2::Request>(&job.request)) running.samples = request->samples;
  running_.emplace(fleet_.submit(std::move(job.request)), std::move(running));
}

void Runner::step() {
  const Clock::time_point start = Clock::now();
  const std::span<const gpt2::Event> events = fleet_.step(time_slice);
  time_ += Clock::now() - start;
  for (const gpt2::Event& event : events) handle(event);
}

void Runner::handle(const gpt2::Event& event) {
  Running& job = running_.at(event.request);
  const Place place{job.label.index, event.sample};
  if (last_ && *last_ < place) return;

  if (event.truncated_tokens > 0 && !std::exchange(job.cut_reported, true)) {
    const Subject subject(name_of(job.label));
    say_once(Level::warning,
             concat("the prompt was cut to fit the context: ", event.truncated_tokens, " of its ",
                    event.prompt_tokens, " tokens are left out; --keep N pins its start"));
  }
  if (event.token) ++tokens_;
  if (event.scores != nullptr) tokens_ += event.scores->tokens.size();

  if (event.error != nullptr) {
    report(job.label, event.sample, *event.error);
  } else {
    output_.append(place, job.render(event));
  }
  if (!event.finish) return;
  output_.finish(place, job.samples);
  if (++job.finished == job.samples) running_.erase(event.request);
}

void Runner::report(const Label& label, int sample, gpt2::Error error) {
  if (label.line_number == 0) throw Failure(error);
  error.message = concat(name_of(label), ": ", error.message);
  if (error.code != ErrorCode::invalid_input) error_code_ = error.code;

  // With JSON the output has them all, and a few show what is wrong.
  constexpr std::uint64_t most_repeated = 5;
  if (++errors_ <= most_repeated || !json_) say(Level::error, error.message);
  if (json_) output_.append({label.index, sample}, error_as_json(label, error));
}

void Runner::stop() {
  const Place last = output_.last_held().value_or(output_.current());
  last_ = last;
  for (const auto& [id, job] : running_) fleet_.cancel(id);
  while (!(last < output_.current()) && !fleet_.idle()) step();
}

std::string Runner::speed() const {
  const double seconds = std::chrono::duration<double>(time_).count();
  const double rate = seconds > 0 ? static_cast<double>(tokens_) / seconds : 0;
  return concat(counted(tokens_, "token"), " in ", fixed(seconds, 2), " s, ", fixed(rate, 1),
                " tokens/s");
}

}  // namespace cli
