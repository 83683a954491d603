// Finds the documents and sentences of a text without changing a byte of it, for tokenizers that read white space.
#pragma once

#include <string>

#include "io/line_reader.h"
#include "tokenizer/passages.h"

namespace bert {

// A document that outgrows this is handed on in parts, each cut between two words.
constexpr size_t kMaxGatheredBytes = 1 << 20;

enum class DocumentEdges { files, blank_lines, line_ends, end_marks };

struct VerbatimRules {
  DocumentEdges edges = DocumentEdges::files;
  bool splits_lines = true;          // whether a line may hold several sentences
  bool joins_wrapped_lines = false;  // whether a sentence may go on in the next line
};

struct CorpusChunk : TextChunk {
  // Of verbatim text.
  bool starts_inside_document = false;
  Passages passages;
  // Of a table, whose rows lie end to end in the text, or in the ids.
  std::vector<int32_t> ids;
  std::vector<size_t> row_ends;
  int64_t null_rows = 0;
  int64_t empty_rows = 0;
};

// Turns one file's chunks of whole lines into chunks of whole documents, so that each can be encoded alone.
class DocumentGatherer {
 public:
  explicit DocumentGatherer(DocumentEdges edges, size_t most_bytes = kMaxGatheredBytes)
      : edges_(edges), most_bytes_(most_bytes) {}

  // Puts what it has kept before the chunk's text, and keeps the unfinished last document, which may be all of it.
  void gather(CorpusChunk& chunk);

 private:
  DocumentEdges edges_;
  size_t most_bytes_;
  std::string kept_;
  bool is_inside_document_ = false;
};

// Fills in the passages of a chunk that has been gathered. End marks are overwritten with line feeds.
void find_passages(const VerbatimRules& rules, CorpusChunk& chunk);
// Adds one whole document, which lies in `text` after those that `passages` has. A blank one is left out.
void add_passage(const VerbatimRules& rules, std::string_view text, Span document, Passages& passages);

}  // namespace bert
