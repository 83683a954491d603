// Classes that a data set stores as numbers and names in its metadata, as Hugging Face's ClassLabel does.
#pragma once

#include <string>

#include "tasks/label_choice.h"

namespace bert {

// The head's labels for these training rows: `stored`, those of the starting model, if they are the same classes or
// only number them, and otherwise the data set's names in its own order. Empty unless all rows declare the same.
Labels choose_declared_labels(const LabelledTexts& rows, const Labels& stored);

// Gives each row with a declared class the label that the head has for it: by name in any case, or else by number.
void respell_declared_classes(LabelledTexts& rows, const Labels& labels, const std::string& place);

}  // namespace bert
