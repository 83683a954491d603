#include "model/family.h"

#include <algorithm>

namespace bert {

// The build defines BERT_FAMILIES as FAMILY(name) for each file in model/families.
#define FAMILY(name) const Family& name##_family();
BERT_FAMILIES
#undef FAMILY

namespace {

// The default one comes first.
std::vector<const Family*> all_families() {
#define FAMILY(name) &name##_family(),  // NOLINT(bugprone-macro-parentheses): it is an item of a list
  std::vector<const Family*> families = {BERT_FAMILIES};
#undef FAMILY
  std::ranges::stable_partition(families, [](const Family* family) { return family == &default_family(); });
  return families;
}

}  // namespace

const Family& default_family() { return bert_family(); }

std::vector<std::string> model_types() {
  std::vector<std::string> types;
  for (const Family* family : all_families()) types.push_back(family->model_type);
  return types;
}

const Family& family_named_in(const Section& section, const Family& otherwise) {
  const std::optional<size_t> index = section.choice_index("model_type", model_types());
  return index ? *all_families()[*index] : otherwise;
}

}  // namespace bert
