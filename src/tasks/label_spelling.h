// What can be told from how labels are written: whether they are scores, codes or lists, and which are one class.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace bert {

using Spellings = std::set<std::string>;  // the different labels of a column

// Takes a decimal comma too.
std::optional<double> label_as_number(std::string label);
// Whether it has the form of 1,000 or 12,500,000.
bool has_thousands_commas(const std::string& label);
bool has_fraction(const std::string& label);

// Without what programs change when they save a file: 1.0 becomes 1, and TRUE becomes true.
std::string plain_spelling(const std::string& label);
// The same for labels that differ only in case, spaces or leading zeros.
std::string rough_spelling(const std::string& label);

// A label that seems to hold several, such as ["a", "b"], or 0,3 beside 0 and 3.
std::optional<std::string> find_list(const Spellings& labels);
// A label such as 1.10 beside 1.1, where all look like the numbers of sections.
std::optional<std::string> find_section_code(const Spellings& labels);

}  // namespace bert
