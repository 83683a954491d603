#include "data/pairing.h"

#include <algorithm>
#include <functional>

#include "core/shuffle.h"
#include "data/full_sentences.h"
#include "data/whole_documents.h"

namespace bert {
namespace {

using Segment = std::span<const int32_t>;

struct Pair {
  Segment first;
  Segment second;  // empty without a sentence task
  int32_t label = 0;
};

// Cuts each sentence that is longer than `room` into equal parts. Truncating it would only ever show its middle.
void cut_long_sentences(TokenBlock& block, int32_t room) {
  std::vector<int32_t> offsets = {0};
  offsets.reserve(block.sentence_offsets.size());
  for (int32_t document = 1, sentence = 0; document <= block.documents(); ++document) {
    for (; sentence < block.document_offsets[document]; ++sentence) {
      const int32_t start = block.sentence_offsets[sentence];
      const int64_t size = block.sentence_offsets[sentence + 1] - start;
      const int64_t parts = size <= room ? 1 : (size + room - 1) / room;
      for (int64_t part = 1; part <= parts; ++part)
        offsets.push_back(start + static_cast<int32_t>(size * part / parts));
    }
    block.document_offsets[document] = static_cast<int32_t>(offsets.size()) - 1;
  }
  block.sentence_offsets = std::move(offsets);
}

class Pairer {
 public:
  Pairer(const TokenBlock& block, SentenceTask task, int32_t room, uint64_t key)
      : block_(block), task_(task), room_(room), random_(key) {}

  // Goes through the whole block once.
  void sweep(std::vector<Pair>& pairs) {
    for (int32_t document = 0; document < block_.documents(); ++document) {
      // One document in ten gives short sequences, as fine-tuning will.
      const int32_t target = random_.one_in(10) ? random_.between(std::min(2, room_), room_) : room_;
      const int32_t last = block_.document_offsets[document + 1];
      for (int32_t next = block_.document_offsets[document]; next < last;) {
        pairs.push_back(take_pair(document, next, gather(next, last, target), target));
      }
    }
  }

  // Takes a token at a time from the longer segment, at its front or its back.
  void truncate(Pair& pair) {
    while (std::ssize(pair.first) + std::ssize(pair.second) > room_) {
      Segment& longer = pair.first.size() > pair.second.size() ? pair.first : pair.second;
      longer = longer.subspan(random_.below(2), longer.size() - 1);
    }
  }

 private:
  // The end of the fewest sentences from `first` that have `target` tokens: at least one, and none from `last` on.
  int32_t gather(int32_t first, int32_t last, int64_t target) const {
    int32_t end = first + 1;
    while (end < last && block_.sentence_offsets[end] - block_.sentence_offsets[first] < target) ++end;
    return end;
  }

  // Makes a pair from sentences `next` to `end` - 1, and moves `next` past those that it has used.
  Pair take_pair(int32_t document, int32_t& next, int32_t end, int32_t target) {
    const int32_t first = next;
    if (task_ == SentenceTask::none) {
      // A sentence that does not fit starts the next sequence, so no token is lost.
      next = std::ssize(block_.tokens_of(first, end)) > room_ ? end - 1 : end;
      return {block_.tokens_of(first, next)};
    }
    const int32_t cut = end - first > 1 ? random_.between(first + 1, end - 1) : end;
    const Segment head = block_.tokens_of(first, cut);
    const bool is_negative = cut == end || random_.one_in(2);
    if (cut < end && (!is_negative || task_ == SentenceTask::sop)) {
      next = end;
      const Segment tail = block_.tokens_of(cut, end);
      return is_negative ? Pair{tail, head, 1} : Pair{head, tail, 0};
    }
    next = cut;
    int32_t other = random_.below(block_.documents() - 1);
    if (other >= document) ++other;
    const int32_t last = block_.document_offsets[other + 1];
    const int32_t start = random_.between(block_.document_offsets[other], last - 1);
    return {head, block_.tokens_of(start, gather(start, last, target - std::ssize(head))), 1};
  }

  const TokenBlock& block_;
  SentenceTask task_;
  int32_t room_;
  RandomStream random_;
};

// Sweeps a block until there are `count` pairs, and takes a random part of the last sweep.
std::vector<Pair> take_from_sweeps(int64_t count, uint64_t key, const std::function<void(std::vector<Pair>&)>& sweep) {
  std::vector<Pair> pairs;
  for (uint64_t round = 0; std::ssize(pairs) < count; ++round) {
    std::vector<Pair> more;
    sweep(more);
    shuffle(more, child_key(key, round));
    pairs.insert(pairs.end(), more.begin(), more.begin() + std::min(std::ssize(more), count - std::ssize(pairs)));
  }
  return pairs;
}

Samples mask_pairs(const std::vector<Pair>& pairs, SentenceTask task, const MaskRules& rules, uint64_t key) {
  const int64_t specials = rules.sequence_template.special_count(form_of(task));
  int64_t words = 0;
  for (const Pair& pair : pairs) {
    const int64_t size = std::ssize(pair.first) + std::ssize(pair.second) + specials;
    words += Sample::record_words(size, Masker::predictions(size, rules.shares));
  }
  Samples samples;
  samples.reserve(words);
  Masker masker(rules, key);
  TokenSequence sequence;
  for (const Pair& pair : pairs) {
    const auto second = task == SentenceTask::none ? std::nullopt : std::optional(pair.second);
    rules.sequence_template.build(pair.first, second, sequence);
    masker.add(sequence, pair.label, samples);
  }
  return samples;
}

}  // namespace

std::optional<int32_t> separator_of(const SequenceTemplate& sequence_template) {
  const int32_t last = sequence_template.parts(SequenceForm::single).back().id;
  return last >= 0 ? std::optional(last) : std::nullopt;
}

int32_t room_in(const Drawing& drawing, const SequenceTemplate& sequence_template) {
  return static_cast<int32_t>(drawing.length - sequence_template.special_count(form_of(drawing.task)));
}

int64_t shortest_sequence(SentenceTask task, const SequenceTemplate& sequence_template) {
  return sequence_template.special_count(form_of(task)) + (task == SentenceTask::none ? 1 : 2);
}

int64_t samples_in(const BlockCounts& block, const Drawing& drawing, const SequenceTemplate& sequence_template) {
  const int32_t room = room_in(drawing, sequence_template);
  if (drawing.full_sentences) return full_rows_in(block, room);
  if (drawing.whole_documents) return most_document_rows(block, room);
  // A negative NSP pair uses up only its first segment. A document's end adds about half a sequence.
  const int64_t quarters = drawing.task == SentenceTask::nsp ? 3 : 4;
  const int64_t estimate = 4 * block.tokens / (quarters * room) + block.rows / 2;
  return std::max(block.rows, std::min(estimate, block.sequences + block.tokens / room));
}

Samples draw_samples(TokenBlock block, const Drawing& drawing, const MaskRules& rules, uint64_t key) {
  const int64_t count = samples_in(block.counts(), drawing, rules.sequence_template);
  const int32_t room = room_in(drawing, rules.sequence_template);
  if (drawing.full_sentences) {
    const JoinedDocuments text(block, RandomStream(child_key(key, 0)).below(block.documents()),
                               separator_of(rules.sequence_template).value_or(0));
    const auto sweep = [rows = text.rows(room, count)](std::vector<Pair>& pairs) {
      for (const Segment row : rows) pairs.push_back({row});
    };
    return mask_pairs(take_from_sweeps(count, child_key(key, 1), sweep), drawing.task, rules, child_key(key, 2));
  }
  if (drawing.whole_documents) {
    std::vector<Pair> rows;
    for (const Segment row : document_rows(block, room)) rows.push_back({row});
    return mask_pairs(rows, drawing.task, rules, child_key(key, 2));
  }
  cut_long_sentences(block, room);
  Pairer pairer(block, drawing.task, room, child_key(key, 0));
  std::vector<Pair> pairs =
      take_from_sweeps(count, child_key(key, 1), [&](std::vector<Pair>& more) { pairer.sweep(more); });
  for (Pair& pair : pairs) pairer.truncate(pair);
  return mask_pairs(pairs, drawing.task, rules, child_key(key, 2));
}

}  // namespace bert
