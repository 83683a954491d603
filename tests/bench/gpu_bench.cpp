// Times our kernels and products on one GPU. docs/gpu-check.md has the one line that builds it, and explains its table.
#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <string>

#include "core/exit_status.h"
#include "tests/bench/gpu_cases.h"

namespace bert::bench {
namespace {

constexpr const char* kUsage = R"(Usage: gpu_bench [OPTION]... [NAME]...
Times each kernel and product whose name holds a NAME, or all of them. The default sizes are BERT-large's.

  --model NAME    bert, or modernbert: that family's ops, with ModernBERT-base's sizes as the defaults
  --hidden N      1024
  --inner N       the feed-forward's size: 4 times the hidden size, or 1.5 times for modernbert
  --head-size N   64
  --tokens N      in a micro-batch: 16384
  --length N,...  128,512. Attention runs at each, and the other ops at the first
  --vocabulary N  30522
  --parameters N  that the update takes: 336000000, or as many as half of the card's memory holds
  --dropout P     0.1
  --precision P   bf16, fp16, tf32 or fp32. The default is the card's: bf16, or fp16 before sm_80
  --repeats N     a time is the median of this many runs: 7
  --once          run each once and time nothing, for ncu and compute-sanitizer
  --card          print the card's precision, memory in MiB, generation and name, and run nothing

Example: gpu_bench --length 128 attention
)";

struct Arguments {
  Sizes sizes;
  TableOptions table;
  std::optional<Precision> precision;
  bool has_parameters = false;
  bool only_card = false;
};

[[noreturn]] void refuse(const std::string& message) { throw Error(ExitStatus::bad_input, message + "; see --help"); }

template <class T>
T parse_number(const std::string& option, const std::string& text, T least, T most) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && least <= value && value <= most) return value;
  refuse(option + " cannot be '" + text + "'");
}

std::vector<int64_t> parse_lengths(const std::string& text) {
  std::vector<int64_t> lengths;
  for (size_t first = 0; first <= text.size();) {
    const size_t end = std::min(text.find(',', first), text.size());
    lengths.push_back(parse_number<int64_t>("--length", text.substr(first, end - first), 1, 1 << 16));
    first = end + 1;
  }
  return lengths;
}

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16}) {
    if (text == name_of(precision)) return precision;
  }
  refuse("--precision cannot be '" + text + "'");
}

void set_option(const std::string& option, const std::string& text, Arguments& arguments) {
  const auto count = [&](int64_t most) { return parse_number<int64_t>(option, text, 1, most); };
  Sizes& sizes = arguments.sizes;
  if (option == "--model") {
    if (text != "bert" && text != "modernbert") refuse("--model cannot be '" + text + "'");
  } else if (option == "--hidden") {
    sizes.hidden = count(cuda::kMaxHidden);
  } else if (option == "--inner") {
    sizes.inner = count(cuda::kMaxDenseWidth / 2);
  } else if (option == "--head-size") {
    sizes.head_size = count(cuda::PortableAttention::kMaxHeadSize);
  } else if (option == "--tokens") {
    sizes.tokens = count(1 << 24);
  } else if (option == "--length") {
    sizes.lengths = parse_lengths(text);
  } else if (option == "--vocabulary") {
    sizes.vocabulary = count(1 << 24);
  } else if (option == "--parameters") {
    sizes.parameters = count(int64_t{1} << 36);
    arguments.has_parameters = true;
  } else if (option == "--dropout") {
    sizes.dropout = parse_number(option, text, 0.0, 1.0);
  } else if (option == "--precision") {
    arguments.precision = parse_precision(text);
  } else if (option == "--repeats") {
    arguments.table.repeats = count(100'000);
  } else {
    refuse("there is no option " + option);
  }
}

Arguments parse_arguments(const std::vector<std::string>& words) {
  Arguments arguments;
  // The model's sizes come first, so that the other options change them from any place in the line.
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "--model") arguments.sizes = words[i + 1] == "modernbert" ? Sizes::of_modernbert_base() : Sizes();
  }
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--once") {
      arguments.table.repeats = 0;
    } else if (words[i] == "--card") {
      arguments.only_card = true;
    } else if (words[i][0] == '-') {
      set_option(words[i], i + 1 < words.size() ? words[i + 1] : "", arguments);
      ++i;
    } else {
      arguments.table.names.push_back(words[i]);
    }
  }
  if (arguments.sizes.hidden % arguments.sizes.head_size != 0) refuse("--hidden must be a multiple of --head-size");
  return arguments;
}

void run(Arguments arguments) {
  Card card(arguments.precision);
  const auto memory_bytes = static_cast<int64_t>(card.properties.totalGlobalMem);
  if (arguments.only_card) {
    std::printf("%s %" PRId64 " %d %s\n", name_of(card.precision), memory_bytes >> 20, card.generation(),
                card.properties.name);
    return;
  }
  constexpr int64_t kBytesPerParameter = 18;  // both weights, the gradient and two moments
  Sizes& sizes = arguments.sizes;
  if (!arguments.has_parameters) sizes.parameters = std::min(sizes.parameters, memory_bytes / 2 / kBytesPerParameter);
  std::printf("%s, sm_%d, %s | hidden size %" PRId64 " | %" PRId64 " tokens | %" PRId64 " parameters\n",
              card.properties.name, card.generation(), name_of(card.precision), sizes.hidden, sizes.tokens,
              sizes.parameters);
  Table table(card, arguments.table, std::min<int64_t>(8 * sizes.hidden, 8192));
  run_cases(sizes, card, table);
  if (table.lines() == 0) refuse("nothing that runs at these sizes has such a NAME. With none, all are listed");
  if (card.has_refused_a_product) throw Error(ExitStatus::failure, "the products' times are not all cuBLASLt's");
}

}  // namespace
}  // namespace bert::bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // a time limit must not take the finished lines with it
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::any_of(words.begin(), words.end(), [](const auto& word) { return word == "-h" || word == "--help"; })) {
    std::fputs(bert::bench::kUsage, stdout);
  } else {
    bert::bench::run(bert::bench::parse_arguments(words));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(bert::status_of(error));
}
