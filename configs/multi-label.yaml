# Any number of labels for a text, for bert_finetune. The data has a column of lists, or a column of 0s and 1s for each
# label.
task: multi_label
output_dir: runs/multi-label
init_from: models/bert-base-uncased
train_data: data/topics/train.csv
eval_data: data/topics/validation.csv
best_by: f1_micro
# text_columns: [title, abstract]
# label_columns: [physics, biology, statistics]

sequence_length: 128
global_batch_size: 32
epochs: 5
learning_rate: 3.0e-5
warmup_ratio: 0.1
optimizer: {name: adamw}
checkpoint: {every_steps: 2000, keep: 1}
eval: {every_steps: 0, at_start: true}
log: {every_seconds: 30}
