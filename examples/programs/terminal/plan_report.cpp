#include "terminal/plan_report.hpp"

#include <nlohmann/json.hpp>

#include "batch/json.hpp"
#include "terminal/format.hpp"

namespace cli {

bool on_gpu(const gpt2::Plan& plan) { return plan.device.starts_with("cuda"); }

std::string summary(const EngineFlags& flags, const gpt2::Plan& plan) {
  const std::string threads = counted(static_cast<std::uint64_t>(plan.threads), "thread") + ", ";
  return fmt::format("{} on {}, {}{}, {}, batch {}, context {}", flags.model.name, plan.device,
                     on_gpu(plan) ? "" : threads, name_of(plan.precision),
                     size_text(plan.total_bytes), plan.batch_size, plan.context);
}

std::string plan_as_text(const gpt2::Plan& plan, std::uint64_t budget_bytes) {
  const auto row = [](const char* name, std::uint64_t bytes, const char* note = "") {
    return fmt::format("  {:<10}{:>10}{}\n", name, size_text(bytes), note);
  };
  const std::string beside =
      on_gpu(plan) ? row("driver", plan.driver_bytes,
                         "  more on the card, for CUDA and cuBLAS: an estimate") +
                         row("host", plan.host_bytes, "  of the computer's own memory")
                   : "";
  // A GPU's plan can be made with no card.
  const bool free_is_known = !on_gpu(plan) || plan.free_bytes > 0;
  return row("weights", plan.weights_bytes) + row("KV cache", plan.kv_bytes) +
         row("scratch", plan.scratch_bytes) + row("other", plan.other_bytes) +
         row("total", plan.total_bytes, plan.fits ? "  fits" : "  does not fit") + beside +
         row("minimum", plan.minimum_bytes, "  for one request at the full context") +
         (budget_bytes > 0 ? row("budget", budget_bytes) : "") +
         (free_is_known ? row("free", plan.free_bytes) : "");
}

std::string plan_as_json(const gpt2::Plan& plan, const gpt2::Options& options) {
  return json_line({
      {"fits", plan.fits},
      {"total_bytes", plan.total_bytes},
      {"weights_bytes", plan.weights_bytes},
      {"kv_bytes", plan.kv_bytes},
      {"scratch_bytes", plan.scratch_bytes},
      {"other_bytes", plan.other_bytes},
      {"host_bytes", on_gpu(plan) ? Json(plan.host_bytes) : Json()},
      {"driver_bytes", on_gpu(plan) ? Json(plan.driver_bytes) : Json()},
      {"minimum_bytes", plan.minimum_bytes},
      {"budget_bytes", options.memory > 0 ? Json(options.memory) : Json()},
      {"free_bytes", plan.free_bytes},
      {"batch_size", plan.batch_size},
      {"context", plan.context},
      {"threads", plan.threads},
      {"precision", name_of(plan.precision)},
      {"device", plan.device},
  });
}

}  // namespace cli
