// libgpt2: GPT-2 inside your program. This header includes the whole API.
#pragma once

#include "gpt2/constraint.hpp"
#include "gpt2/convert.hpp"
#include "gpt2/diagnose.hpp"
#include "gpt2/engine.hpp"
#include "gpt2/model.hpp"
#include "gpt2/model_file.hpp"
#include "gpt2/options.hpp"
#include "gpt2/request.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"
#include "gpt2/version.hpp"
