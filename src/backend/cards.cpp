// The table of known GPUs, and the matching of names against it.
#include "backend/cards.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

// Where a driver's name fits several rows, the first counts.
// clang-format off
constexpr std::array<Card, 20> kCards = {{
    // name            other words     sm  SMs  GiB   GB/s  fp32  tf32  16-bit share
    {"H200 SXM",       "141GB",        90, 132, 139,  4800, 67,   494,  989,   0.70},
    {"H200 NVL",       "141GB PCIe",   90, 132, 139,  4800, 60,   417,  835,   0.70},
    {"GH200",          "96 120 480GB", 90, 132, 94,   4000, 67,   494,  989,   0.70},
    {"H100 SXM",       "80GB",         90, 132, 79,   3350, 67,   494,  989,   0.70},
    {"H100 PCIe",      "80GB",         90, 114, 79,   2000, 51,   378,  756,   0.60},
    {"H100 NVL",       "94GB",         90, 132, 93,   3900, 60,   417,  835,   0.60},
    {"L40S",           "48GB PCIe",    89, 142, 44,   864,  91.6, 183,  362,   0.60},
    {"L4",             "24GB PCIe",    89, 58,  22,   300,  30.3, 60,   121,   0.50},
    {"A40",            "48GB PCIe",    86, 84,  44,   696,  37.4, 74.8, 149.7, 0.70},
    {"A10",            "24GB PCIe",    86, 72,  22,   600,  31.2, 62.5, 125,   0.60},
    {"A100 SXM 40GB",  "",             80, 108, 39,   1555, 19.5, 156,  312,   0.80},
    {"A100 SXM 80GB",  "",             80, 108, 79,   2039, 19.5, 156,  312,   0.80},
    {"A100 PCIe 40GB", "",             80, 108, 39,   1555, 19.5, 156,  312,   0.70},
    {"A100 PCIe 80GB", "",             80, 108, 79,   1935, 19.5, 156,  312,   0.70},
    {"T4",             "16GB PCIe",    75, 40,  14.5, 320,  8.1,  0,    65,    0.45},
    {"V100 SXM 16GB",  "",             70, 80,  15.7, 900,  15.7, 0,    125,   0.75},
    {"V100 SXM 32GB",  "",             70, 80,  31.7, 900,  15.7, 0,    125,   0.75},
    {"V100 PCIe 16GB", "",             70, 80,  15.7, 900,  14,   0,    112,   0.75},
    {"V100 PCIe 32GB", "",             70, 80,  31.7, 900,  14,   0,    112,   0.75},
    {"V100S",          "32GB PCIe",    70, 80,  31.7, 1134, 16.4, 0,    130,   0.70}}};
// clang-format on

using Words = std::set<std::string>;

bool is_in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

// "NVIDIA A100-SXM4-80GB" gives a100, sxm and 80. Whole words are compared, since an RTX A1000 is no A100.
Words words_of(std::string_view name) {
  const auto is_unit = [](std::string_view word) { return word == "g" || word == "gb" || word == "gib"; };
  const std::string lower = to_lower(name);
  Words words;
  for (auto end = lower.begin(); end != lower.end();) {
    const auto begin = std::find_if(end, lower.end(), is_in_word);
    end = std::find_if_not(begin, lower.end(), is_in_word);
    std::string word(begin, end);
    const size_t digits = std::min(word.find_first_not_of("0123456789"), word.size());
    if (is_unit(word.substr(digits))) word.resize(digits);
    if (word.starts_with("sxm")) word = "sxm";
    if (!word.empty() && word != "nvidia" && word != "tesla" && !word.starts_with("hbm")) words.insert(word);
  }
  return words;
}

// How many of `words` describe the card: none unless its family is among them.
int64_t words_in_common(const Card& card, const Words& words) {
  const std::string name = to_lower(card.name);
  if (!words.contains(name.substr(0, name.find(' ')))) return 0;
  const Words own = words_of(name + " " + card.other_words);
  return std::ranges::count_if(words, [&](const std::string& word) { return own.contains(word); });
}

// SXM goes without saying, as it does in the driver's "NVIDIA H100 80GB HBM3".
bool is_named_in_full(const Card& card, Words words) {
  words.insert("sxm");
  return std::ranges::includes(words, words_of(card.name));
}

// "A100 SXM 80GB" gives a100sxm80gb.
std::string without_separators(std::string_view name) {
  std::string letters = to_lower(name);
  std::erase_if(letters, std::not_fn(is_in_word));
  return letters;
}

bool is_run_together(const Card& card, std::string_view text) {
  const std::string typed = without_separators(text);
  std::string name = without_separators(card.name);
  if (typed == name) return true;
  const size_t form = name.find("sxm");
  return form != std::string::npos && typed == name.erase(form, 3);
}

}  // namespace

double Card::peak_flops(Precision precision) const {
  if (!runs_on(precision, generation)) return 0;
  switch (precision) {
    case Precision::fp32:
      return 1e12 * fp32_tflops;
    case Precision::tf32:
      return 1e12 * tf32_tflops;
    case Precision::bf16:
    case Precision::fp16:
      return 1e12 * sixteen_bit_tflops;
  }
  __builtin_unreachable();
}

const Card* find_card(std::string_view driver_name) {
  const Words words = words_of(driver_name);
  const auto likeness = [&](const Card& card) { return words_in_common(card, words); };
  const Card& card = *std::ranges::max_element(kCards, {}, likeness);
  return likeness(card) > 0 && !words.contains("mig") ? &card : nullptr;
}

const Card& parse_card(std::string_view text, std::string_view place) {
  const Words words = words_of(text);
  std::vector<std::string> all, fitting;
  for (const Card& card : kCards) {
    const bool fits = !words.empty() && words_in_common(card, words) == std::ssize(words);
    if (is_run_together(card, text) || (fits && is_named_in_full(card, words))) return card;
    if (fits) fitting.emplace_back(card.name);
    all.emplace_back(card.name);
  }
  if (fitting.size() == 1) return *find_card(fitting.front());
  if (fitting.size() > 1) {
    reject("{} is '{}', which fits several cards. Give one of these: {}", place, printable(text), join(fitting, ", "));
  }
  reject("{} is '{}', which is not a known card. Give the nearest of these, with --gpu-memory if its size differs: {}",
         place, printable(text), join(all, ", "));
}

}  // namespace bert
