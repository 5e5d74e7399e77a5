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
};

/// Runs jobs, writes their results in order, and reports the speed. After Ctrl-C it writes every
/// finished result, and those before them as cancelled, so that the output has no gap.
class Runner {
 public:
  Runner(std::span<gpt2::Engine> engines, bool json) : fleet_(engines), json_(json) {}

  void run(Job job);

  /// A line for which `make_job` or the engine fails is reported in its place, and the others run.
  /// Fails at the end if there was one.
  void run(BatchFile& file, const std::function<Job(const Entry&)>& make_job);

 private:
  using Clock = std::chrono::steady_clock;
  using Place = OrderedOutput::Place;

  struct Running {
    Label label;
    Renderer render;
    int samples = 1;
    int finished = 0;
    bool cut_reported = false;
  };

  bool has_room() const;
  void submit(const Entry& entry, const std::function<Job(const Entry&)>& make_job);
  void submit(const Label& label, Job job);
  void step();
  void handle(const gpt2::Event& event);
  void report(const Label& label, int sample, gpt2::Error error);
  void stop();
  std::string speed() const;

  Fleet fleet_;
  bool json_;
  std::map<gpt2::RequestId, Running> running_;
  OrderedOutput output_;
  std::optional<Place> last_;  ///< After Ctrl-C, the last result to write.

  std::uint64_t tokens_ = 0;
  Clock::duration time_{};  ///< Spent in the engine, not waiting for input or for a reader.
  std::uint64_t errors_ = 0;
  gpt2::ErrorCode error_code_ = gpt2::ErrorCode::invalid_input;
};

}  // namespace cli
