// Splits text into sentences, judging by punctuation, case and a short list of English abbreviations.
#pragma once

#include <string>
#include <string_view>

namespace bert {

// Whether there is nothing but white space and invisible characters.
bool is_blank(std::string_view text);

// Appends a line that is not blank, with a line feed after each sentence that another follows in it.
void append_sentences(std::string_view line, std::string& text);

// Whether the line is short and ends inside a sentence.
bool looks_wrapped(std::string_view line);

}  // namespace bert
