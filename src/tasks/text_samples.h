// Turns texts and pairs of texts into samples, and counts what of them the model will not see.
#pragma once

#include "config/config.h"
#include "data/samples.h"
#include "tasks/labelled_texts.h"
#include "tasks/text_losses.h"

namespace bert {

template <class Truth>
struct HeldOutRow {
  std::optional<int64_t> sample;  // none if it lacks a text
  std::optional<Truth> truth;     // none if it lacks that or its label
};

template <class Truth>
Json truth_of(const std::vector<HeldOutRow<Truth>>& rows) {
  Json truth;
  for (const HeldOutRow<Truth>& row : rows) truth.push_back(row.truth ? Json(*row.truth) : Json());
  return truth;
}

class TextSamples {
 public:
  // `tokenizer` must outlive it.
  TextSamples(const Config& config, const Tokenizer& tokenizer);

  // Returns the sample's number. Of a pair that is too long, the longer text is cut first.
  int64_t add(const LabelledText& row, int32_t label);
  // Every row keeps its place, so that the predictions have the file's order.
  template <class ReadTruth>
  auto add_held_out(const LabelledTexts& rows, const ReadTruth& read_truth) {
    std::vector<HeldOutRow<decltype(read_truth(rows.front()))>> added(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].is_complete()) added[i].truth = read_truth(rows[i]);
      if (rows[i].has_text()) added[i].sample = add(rows[i], 0);
    }
    return added;
  }
  // `data` is train_data or eval_data.
  void tell_of_losses(const char* data) const;
  Samples take() { return std::move(samples_); }

 private:
  const Tokenizer& tokenizer_;
  int64_t length_;
  SequenceTemplate template_;
  UnknownTokens unknown_;
  CutTexts cut_;
  Samples samples_;
};

}  // namespace bert
