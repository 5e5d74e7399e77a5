// The loop over `submit` and `step` that `generate` and `score` share.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "batch/batch_file.hpp"
#include "batch/fleet.hpp"
#include "batch/ordered_output.hpp"
#include "batch/results.hpp"
#include "gpt2/engine.hpp"

namespace cli {

struct Job {
  AnyRequest request;
  Renderer render;
  std::size_t grammar_bytes = 0;  ///< Of a grammar that was compiled for this job.
};

struct RunnerOptions {
  bool json = false;
  bool priorities = false;  ///< Lines are read far ahead, so that an urgent one can overtake.
  bool in_order = true;     ///< False writes each result when it is finished. Only for JSON.
};

/// Runs jobs, writes their results in order, and reports the speed. After Ctrl-C it writes every
/// finished result. Unfinished ones before those are written as cancelled, so that there is no gap.
class Runner {
 public:
  using MakeJob = std::function<Job(const BatchLine&)>;

  Runner(std::span<gpt2::Engine> engines, RunnerOptions options)
      : fleet_(engines, options.priorities), json_(options.json), output_(options.in_order) {}

  void run(Job job);

  /// A line for which `make_job` or the engine fails is reported in its place, and the others run.
  /// Fails at the end if there was one.
  void run(BatchFile& file, const MakeJob& make_job);

 private:
  using Clock = std::chrono::steady_clock;
  using Place = OrderedOutput::Place;

  /// A job, from when it is read until its last event.
  struct Task {
    std::size_t number = 0;
    Label label = {};
    Job job = {};
    std::size_t bytes = 0;        ///< About how much it holds, with its results.
    std::size_t input_bytes = 0;  ///< A result may repeat them, as its id or its prompt.
    int first_sample = 0;
    int samples = 1;
    int finished = 0;
    bool cut_reported = false;
    bool constrained = false;
  };

  void fill(BatchFile& file, const MakeJob& make_job);
  void prepare(const Label& label, Job job, std::size_t input_bytes);
  bool submit();
  void step();
  void handle(const gpt2::Event& event);
  void report(const Label& label, Place place, gpt2::Error error);
  void stop();
  std::string speed() const;

  Fleet fleet_;
  bool json_;
  std::size_t jobs_ = 0;      ///< Read so far, bad lines included.
  std::optional<Task> next_;  ///< Read, but not yet submitted.
  bool busy_ = false;         ///< An engine had no room for it, and no request has ended since.
  std::map<gpt2::RequestId, Task> running_;
  std::size_t running_bytes_ = 0;
  std::size_t running_input_bytes_ = 0;
  OrderedOutput output_;
  std::optional<Place> last_;  ///< After Ctrl-C, the last result to write.

  std::uint64_t tokens_ = 0;
  Clock::duration time_{};  ///< Spent in the engine, not waiting for input or for a reader.
  std::uint64_t errors_ = 0;
  gpt2::ErrorCode error_code_ = gpt2::ErrorCode::invalid_input;
};

}  // namespace cli
