#include "apps/program.h"
#include "corpus/commands.h"

namespace bert {
namespace {

struct Arguments {
  Conversion conversion;
  TokenizerChoice tokenizer;
  VocabOptions vocab;
  ExtendOptions extend;
  EncodeOptions encode;
  InspectOptions inspect;
  Path file = "-";
};

// An option whose value is the place of its word among `names`.
template <class Enum, class Target, size_t Count>
void add_choice(CLI::App& command, const char* option, Target& target, const std::array<const char*, Count>& names,
                const std::string& help) {
  const auto choose = [&target, names](const std::string& word) {
    target = static_cast<Enum>(std::ranges::find(names, word) - names.begin());
  };
  command.add_option_function<std::string>(option, choose, help)
      ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
}

CLI::Option* add_path(CLI::App& command, const char* option, Path& target, const char* help) {
  // CLI11 would read a path as it reads words, and stop at a space.
  return command
      .add_option_function<std::string>(
          option, [&target](const std::string& text) { target = text; }, help)
      ->type_name("PATH");
}

void settle_inspection(const CLI::App& command, InspectOptions& options) {
  const MaskShares& shares = options.mask_shares;
  if (!(shares.predicted > 0 && shares.predicted <= 1)) {
    throw CLI::ValidationError("--mlm-probability must be above 0 and at most 1");
  }
  if (!(shares.masked >= 0 && shares.random >= 0 && shares.fates_add_up())) {
    throw CLI::ValidationError(
        fmt::format("--mask-replace-prob is {} and --random-replace-prob is {}. Give shares that add up to at most 1",
                    shares.masked, shares.random));
  }
  Drawing& drawing = options.drawing;
  if (!drawing.full_sentences && !drawing.whole_documents) return;
  if (command.count("--sentence-task") > 0 && drawing.task != SentenceTask::none) {
    throw CLI::ValidationError(fmt::format("{} gives rows of one segment, so --sentence-task can only be none",
                                           drawing.full_sentences ? "--full-sentences" : "--whole-documents"));
  }
  drawing.task = SentenceTask::none;
}

void declare_case(CLI::App& command, CaseOptions& options) {
  command.add_flag_callback(
      "--cased", [&] { options.lower_case = false; }, "Keep capitals");
  CLI::Option* keep = command.add_flag_callback(
      "--keep-accents", [&] { options.strip_accents = false; }, "Whatever the case");
  command
      .add_flag_callback(
          "--strip-accents", [&] { options.strip_accents = true; }, "Whatever the case")
      ->excludes(keep);
}

CLI::Option* declare_tokenizer(CLI::App& command, TokenizerChoice& choice) {
  return add_path(command, "--tokenizer", choice.path,
                  "A tokenizer.json, vocab.txt, vocab.json, SentencePiece model, or their folder");
}

void declare_conversion(CLI::App& command, Conversion& conversion) {
  command.add_option("INPUT", conversion.paths,
                     "Files, folders, globs, or - for standard input: text, JSON, CSV, TSV, Parquet, Arrow or "
                     "MDS,\nplain or packed with gzip, zstd, xz or bzip2");
  add_path(command, "--output", conversion.output, "The folder to write")->required();
  command.add_flag("--overwrite", conversion.overwrite, "Replace an earlier run's files, once the new ones are whole");
  std::string layouts = "Without it, each file is judged by its start";
  for (size_t i = 0; i < kLayoutNames.size(); ++i)
    layouts += fmt::format("\n{}: {}", kLayoutNames.at(i), kLayoutMeanings.at(i));
  add_choice<TextLayout>(command, "--layout", conversion.input.layout, kLayoutNames, layouts);
  command.add_option("--text-field", conversion.input.text_field, "A table's column of text, by name or by number")
      ->default_str(kUsualTextField);
  command.add_flag_callback(
      "--no-header", [&] { conversion.input.has_header = false; }, "The first row of a CSV or TSV is data");
  command.add_option("--split", conversion.input.split, "Which files of a data set's folder")->default_str("train");
  command.add_option("--threads", conversion.threads, "For each rank; by default its share of the cores, up to 48")
      ->check(CLI::Range(1, 1024));
}

void declare_vocab(CLI::App& vocab, Arguments& arguments) {
  declare_conversion(vocab, arguments.conversion);
  CLI::Option* size =
      vocab.add_option("--size", arguments.vocab.size, "The number of tokens. For characters, only a limit")
          ->check(CLI::Range(8, 500'000));
  add_choice<VocabularyType>(vocab, "--type", arguments.vocab.type, kVocabularyTypeNames,
                             "BERT's, which is the default; ALBERT's; RoBERTa's; or a token for each character");
  CLI::Option* extend =
      add_path(vocab, "--extend", arguments.tokenizer.path, "A tokenizer to add words to, in place of training one");
  extend->excludes(size)->excludes("--type");
  CLI::Option* count =
      vocab.add_option("--add", arguments.extend.count, "How many: those that save the most tokens in INPUT");
  count->check(CLI::Range(1, 500'000))->needs(extend);
  add_path(vocab, "--add-file", arguments.extend.list,
           "Or a list of them, one a line. INPUT then only measures the saving")
      ->needs(extend)
      ->excludes(count);
  CaseOptions& casing = arguments.tokenizer.options;
  declare_case(vocab, casing);
  vocab
      .add_flag_callback(
          "--uncased", [&] { casing.lower_case = true; }, "Lower-case the text, for characters too")
      ->excludes("--cased");
}

void check_vocab_options(const CLI::App& vocab) {
  const auto has = [&](const char* option) { return vocab.count(option) > 0; };
  if (has("--extend") && !has("--add") && !has("--add-file")) reject("--extend needs --add N or --add-file LIST");
  for (const char* option : {"--extend", "--add-file"}) {
    if (has(option) && vocab.get_option(option)->as<std::string>().empty()) reject("{} is empty. Give a path", option);
  }
  if (has("INPUT")) return;
  if (!has("--add-file")) reject("INPUT is required, unless --add-file names the words. Give the text to read");
  for (const char* option : {"--layout", "--text-field", "--no-header", "--split"}) {
    if (has(option)) reject("{} says how to read INPUT, and there is no INPUT. Leave it out", option);
  }
}

void declare(CLI::App& app, Arguments& arguments) {
  const auto add_command = [&](const char* name, const char* help, const char* example) -> CLI::App& {
    return *app.add_subcommand(name, help)->fallthrough()->footer(fmt::format("Example:\n  {}", example));
  };
  CLI::App& vocab = add_command("vocab", "Train a vocabulary on text, or add words to one",
                                "bert_data vocab texts/ --output tokenizer --size 30522\n"
                                "  bert_data vocab papers/ --extend roberta-base --add 200 --output tokenizer");
  declare_vocab(vocab, arguments);

  CLI::App& encode = add_command("encode", "Turn text into shards, once for all phases",
                                 "bert_data encode texts/ --tokenizer tokenizer --output shards --holdout 0.01");
  declare_conversion(encode, arguments.conversion);
  encode.get_option("INPUT")->required();
  declare_tokenizer(encode, arguments.tokenizer)->required();
  encode.add_option("--shards", arguments.encode.most_shards, "The most shards for training; by default 256")
      ->check(CLI::Range(1, 10'000));
  encode.add_option("--holdout", arguments.encode.holdout_share, "The share of the documents to keep for evaluation")
      ->check(CLI::Range(0.0, 0.9));
  encode
      .add_option("--ids-field", arguments.conversion.input.ids_field,
                  "A table's column of token ids, in place of text")
      ->excludes("--text-field")
      ->excludes("--layout");
  encode.add_flag("--deduplicate", arguments.encode.deduplicates,
                  "Drop a document that has the same tokens as an earlier one");

  CLI::App& tokenize = add_command("tokenize", "Print a line of ids for each line of text, without [CLS] or [SEP]",
                                   "echo 'Hello, world' | bert_data tokenize --tokenizer vocab.txt");
  add_path(tokenize, "FILE", arguments.file, "By default, standard input");
  declare_tokenizer(tokenize, arguments.tokenizer)->required();
  for (CLI::App* command : {&encode, &tokenize}) declare_case(*command, arguments.tokenizer.options);

  CLI::App& inspect = add_command("inspect", "Report on shards of any layout: counts, lengths, faults and samples",
                                  "bert_data inspect shards --sequence-length 512");
  InspectOptions& options = arguments.inspect;
  add_path(inspect, "PATH", options.path, "A shard, or a folder or glob of them")->required();
  declare_tokenizer(inspect, arguments.tokenizer);
  inspect.add_flag("--quick", options.is_quick, "Read only 32 blocks, evenly spread");
  inspect.add_option("--sequence-length", options.drawing.length, "Of the sequences drawn from token shards")
      ->check(CLI::Range(5, 1 << 20))
      ->capture_default_str();
  add_choice<SentenceTask>(inspect, "--sentence-task", options.drawing.task, kSentenceTaskNames,
                           "Likewise; by default nsp");
  add_choice<Masking>(inspect, "--masking", options.masking, kMaskingNames, "Likewise; by default token");
  inspect.add_flag("--full-sentences", options.drawing.full_sentences,
                   "Likewise: across documents, with no sentence task");
  inspect
      .add_flag("--whole-documents", options.drawing.whole_documents,
                "Likewise: a row for each document, with no sentence task")
      ->excludes("--full-sentences");
  MaskShares& shares = options.mask_shares;
  inspect.add_option("--mlm-probability", shares.predicted, "Likewise: the share of the tokens that are predicted")
      ->capture_default_str();
  inspect.add_option("--mask-replace-prob", shares.masked, "The share of those that become the mask token")
      ->capture_default_str();
  inspect.add_option("--random-replace-prob", shares.random, "The share of those that become any token")
      ->capture_default_str();
  inspect.callback([&inspect, &options] { settle_inspection(inspect, options); });
  app.require_subcommand(0, 1);
}

void run(const World& world, const std::string& command, const Arguments& arguments) {
  if (command == "encode") return run_encode(world, arguments.conversion, arguments.tokenizer, arguments.encode);
  world.together([&] {
    if (world.size() > 1) reject("{} runs one process. Start it without mpiexec", command);
  });
  if (command == "vocab" && (arguments.extend.count || !arguments.extend.list.empty())) {
    return run_extend(world, arguments.conversion, arguments.tokenizer, arguments.extend);
  }
  if (command == "vocab") run_vocab(world, arguments.conversion, arguments.tokenizer.options, arguments.vocab);
  if (command == "tokenize") run_tokenize(arguments.tokenizer, arguments.file);
  if (command == "inspect") run_inspect(world, arguments.tokenizer, arguments.inspect);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  CLI::App app("From text to a vocabulary and training shards.", "bert_data");
  bert::Arguments arguments;
  bert::declare(app, arguments);
  app.footer(
      "Example:\n  bert_data vocab texts/ --output tokenizer --size 30522\n"
      "  bert_data encode texts/ --tokenizer tokenizer --output shards --holdout 0.01\n\n"
      "Exit status: 0 done; 2 bad arguments, text or shards; 4 a rank hung or was lost; 1 anything else.");
  std::string command;
  const auto prepare = [&] {
    if (app.get_subcommands().empty()) bert::reject("no command was given. Use vocab, encode, tokenize or inspect");
    command = app.get_subcommands()[0]->get_name();
    if (command == "vocab") bert::check_vocab_options(*app.get_subcommands()[0]);
    for (const char* option : {"--split", "--ids-field"}) {
      const CLI::Option* given = app.get_subcommands()[0]->get_option_no_throw(option);
      if (given != nullptr && given->count() > 0 && given->as<std::string>().empty())
        bert::reject("{} is empty. Give a name", option);
    }
    if (std::isnan(arguments.encode.holdout_share))
      bert::reject("--holdout is not a number. Give a share, such as 0.01");
    bert::JobSetup setup{.needs_mpi_alone = false, .prints_result = command == "tokenize" || command == "inspect"};
    // Standard input and SentencePiece's trainer may be silent for any time.
    if (command != "encode") setup.timeout_seconds = 1e9;
    return setup;
  };
  return bert::run_program(app, argc, argv, prepare,
                           [&](const bert::World& world, bert::Watchdog&) { bert::run(world, command, arguments); });
}
