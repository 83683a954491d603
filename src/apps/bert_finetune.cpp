#include "apps/trainer.h"
#include "tasks/finetuning.h"

int main(int argc, char** argv) {
  bert::Finetuning job;
  const auto load_config = [&](const bert::Path& path, const auto& overrides, bert::DataNeed) -> const bert::Config& {
    job = bert::Finetuning::load(path, overrides);
    return job.config;
  };
  const auto open_workload = [&](const bert::World& world) { return job.open(world); };
  return bert::run_trainer(
      {"bert_finetune", "Fine-tunes a model to answer, classify, score or tag. The same command resumes a run.",
       "bert_finetune configs/squad.yaml init_from=MODEL train_data=train-v1.1.json eval_data=dev-v1.1.json",
       load_config, open_workload, bert::Finetuning::list_keys},
      argc, argv);
}
