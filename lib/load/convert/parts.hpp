// A model's weights under the names that a converted file gives them, and how each is written.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "load/convert/writer.hpp"
#include "model/weights.hpp"

namespace gpt2::load {

struct Part {
  enum class Kind {
    vector,     ///< Always f32.
    positions,  ///< Always f32.
    matrix,     ///< A row for each output.
  };

  std::string name;
  Kind kind;
  model::Matrix source;
  std::optional<model::Weight> gains = {};  ///< For the head: those of the norm before it.
};

std::vector<Part> parts_of(const model::Weights& weights);

/// The tensors that hold a part.
std::vector<TensorHeader> tensors_of(const Part& part, Precision precision);

/// Calls `after_chunk` often, which may throw to end the work.
void write_part(const Part& part, Precision precision, Writer& writer,
                const std::function<void()>& after_chunk);

}  // namespace gpt2::load
