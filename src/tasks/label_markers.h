// The markers that data sets put where a row has no label, such as GLUE's -1 and SNLI's dash.
#pragma once

#include <string>
#include <vector>

#include "tasks/label_spelling.h"
#include "tasks/labelled_texts.h"

namespace bert {

// Those of the usual markers that are neither among `classes` nor a real label of these rows. A real one is common, or
// has company of its own kind, as -1 has in -2, or is one of only two labels.
Spellings usual_markers(const LabelledTexts& rows, const std::vector<std::string>& classes);
// Those that are not among `classes`.
Spellings usual_markers_except(const std::vector<std::string>& classes);

// Empties the labels that are markers. Returns how many there were and where, or nothing if there were none.
std::string clear_markers(LabelledTexts& rows, const Spellings& markers);

}  // namespace bert
