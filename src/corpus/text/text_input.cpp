#include "corpus/text/text_input.h"

#include "core/errors.h"

namespace bert {

void require_text(bool has_text) {
  if (!has_text) reject("the input holds no text. Check the paths, and --text-field for JSON Lines");
}

}  // namespace bert
