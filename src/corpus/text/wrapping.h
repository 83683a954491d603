// The marks that extractors and FASTA files put around each document, and how to turn them into the documents' edges.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace bert {

constexpr std::string_view kEndOfText = "<|endoftext|>";

enum class Wrapping { doc_tags, warc, wiki40b, end_of_text, fasta };

// For each Wrapping, a few words for the log.
constexpr std::array<const char*, 5> kWrappingNames = {"WikiExtractor's documents", "Common Crawl's WET records",
                                                       "Wiki-40B's articles", "documents between <|endoftext|> marks",
                                                       "FASTA records"};

// Judges by a file's first lines.
std::optional<Wrapping> detect_wrapping(std::string_view start);
// The same for the texts inside JSON Lines.
std::optional<Wrapping> detect_wrapping_in_json(std::string_view start);
// The same for one document in a table of any format.
std::optional<Wrapping> detect_wrapping_in_row(std::string_view document);
// A mark that is on a line of the text, or null. Such a text was joined to a file that starts without any.
const char* find_stray_mark(std::string_view text);

// Takes a text's lines in order, and gives those of its documents, with blank lines only between documents.
class Unwrapper {
 public:
  explicit Unwrapper(Wrapping wrapping) : wrapping_(wrapping) {}

  // Appends what the line gives, and may join it to the last line of `text`. Returns false at a WARC record that holds
  // something other than extracted text.
  bool add(std::string_view line, std::string& text);

 private:
  enum class WarcPlace { start, text, after_version, header, skipped_body };

  void add_between_tags(std::string_view line, std::string& text);
  bool add_of_warc(std::string_view line, std::string& text);
  void add_of_wiki40b(std::string_view line, std::string& text);
  void add_of_fasta(std::string_view line, std::string& text);

  Wrapping wrapping_;
  std::string previous_;  // the line before, if it was a mark that bears on this one
  WarcPlace place_ = WarcPlace::start;
  bool has_returns_ = false;  // WARC's own lines end with CRLF, unless the file has been converted
  bool follows_blank_ = false;
  bool is_text_record_ = false;
  size_t sequence_bytes_ = 0;  // in the last line that a FASTA record has given
  bool has_spaces_ = false;
};

}  // namespace bert
