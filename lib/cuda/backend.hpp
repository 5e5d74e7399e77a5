#pragma once

#include <memory>

#include "cuda/layout.hpp"
#include "cuda/session.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::cuda {

struct Target {
  Card card;
  bool cudnn = false;
  std::shared_ptr<Session> session = {};  ///< Without one, a back end can only be laid out.
};

std::unique_ptr<model::Backend> make_backend(const model::Network& network, Precision precision,
                                             Target target, const kernels::Kernels& kernels);

}  // namespace gpt2::cuda
