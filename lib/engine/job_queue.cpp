#include "engine/job_queue.hpp"

#include "base/failure.hpp"
#include "engine/outbox.hpp"

namespace gpt2::engine {

JobQueue::JobQueue() {
  waiting_.reserve(Engine::max_requests);
  ended_.reserve(Outbox::max_events + 1);  // Each has an event, but for one that is dropped.
}

RequestId JobQueue::add(std::unique_ptr<Job> job) {
  if (count_ == Engine::max_requests) {
    fail(ErrorCode::busy, "{} requests are waiting or running, which is the limit; step first",
         count_);
  }
  do {
    ++last_id_;
  } while (jobs_[place_of(last_id_)]);

  job->id = last_id_;
  waiting_.push_back(job.get());
  jobs_[place_of(last_id_)] = std::move(job);
  marks_[place_of(last_id_)] = last_id_;
  ++count_;
  return last_id_;
}

Job* JobQueue::find(RequestId id) const {
  Job* job = jobs_[place_of(id)].get();
  return job != nullptr && job->id == id ? job : nullptr;
}

int JobQueue::start_part(Job& job) {
  if (job.started + 1 == job.parts) std::erase(waiting_, &job);
  return job.started++;
}

void JobQueue::end(Job& job) {
  if (job.started < job.parts) std::erase(waiting_, &job);
  ended_.push_back(std::move(jobs_[place_of(job.id)]));
  --count_;
}

void JobQueue::cancel(RequestId id) noexcept {
  if (marks_[place_of(id)].compare_exchange_strong(id, 0)) new_cancels_ = true;
}

}  // namespace gpt2::engine
