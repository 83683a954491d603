# Sentence or sentence-pair classification, for bert_finetune. GLUE's files need only their paths.
task: classification
output_dir: runs/classification
init_from: models/bert-base-uncased
train_data: data/glue/MRPC/train.tsv
eval_data: data/glue/MRPC/dev.tsv
# text_columns: [title, body]
# label_column: topic
# Labels with fractions, as in STS-B, choose regression. For codes such as 1.2 that name classes:
# label_type: classes

sequence_length: 128
global_batch_size: 32
epochs: 3
learning_rate: 2.0e-5
warmup_ratio: 0.1
optimizer: {name: adamw}
checkpoint: {every_steps: 2000, keep: 1}
eval: {every_steps: 0, at_start: true}
log: {every_seconds: 30}
