// Scores as tab-separated tables. A spreadsheet's other columns follow the table's own.
#pragma once

#include <span>
#include <string>

#include "batch/results.hpp"

namespace cli {

enum class RowPer { text, word };

std::string table_header(RowPer unit, std::span<const std::string> other_columns = {});

/// A text given by a flag gets the header too.
Renderer scores_as_rows(RowPer unit, const Label& label);

}  // namespace cli
