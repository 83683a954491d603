# The SQuAD recipe that Google published for BERT-base, for bert_finetune. For BERT-large, set the batch to 24.
# Version 2.0 is told from the files, and so is the language whose script gives the scores.
task: squad
output_dir: runs/squad
init_from: models/bert-base-uncased
train_data: data/squad/train-v1.1.json
eval_data: data/squad/dev-v1.1.json

sequence_length: 384
doc_stride: 128
max_query_length: 64
max_answer_length: 30

global_batch_size: 12
epochs: 2
learning_rate: 3.0e-5
warmup_ratio: 0.1
optimizer: {name: adamw, bias_correction: false}
checkpoint: {every_steps: 2000, keep: 1}
eval: {every_steps: 0, at_start: true}
log: {every_seconds: 30}
