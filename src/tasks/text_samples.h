// Turns texts and pairs of texts into samples, and counts what of them the model will not see.
#pragma once

#include "config/config.h"
#include "data/samples.h"
#include "tasks/labelled_texts.h"
#include "tasks/text_losses.h"

namespace bert {

class TextSamples {
 public:
  // `config` and `tokenizer` must outlive it. `data` is train_data or eval_data.
  TextSamples(const Config& config, const Tokenizer& tokenizer, const char* data);

  // Returns the sample's number. Of a pair that is too long, the longer text is cut first.
  int64_t add(const LabelledText& row, int32_t label);
  // Tells of the text that was lost, unless the run has finished.
  Samples finish();

 private:
  const Config& config_;
  const Tokenizer& tokenizer_;
  const char* data_;
  SequenceTemplate template_;
  UnknownTokens unknown_;
  CutTexts cut_;
  Samples samples_;
};

}  // namespace bert
