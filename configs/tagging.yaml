# Named entities or other tags for words, for bert_finetune. The data is CoNLL files, or tables with lists of tokens and
# of ner_tags. A cased model suits names best.
task: token_classification
output_dir: runs/tagging
init_from: models/bert-base-cased
train_data: data/conll2003/train.txt
eval_data: data/conll2003/valid.txt
best_by: f1  # for tags that mark no entities, such as parts of speech: accuracy
# For data that has only the tags' numbers:
# label_names: [O, B-PER, I-PER, B-ORG, I-ORG, B-LOC, I-LOC, B-MISC, I-MISC]

sequence_length: 128
global_batch_size: 32
epochs: 5
learning_rate: 3.0e-5
warmup_ratio: 0.1
optimizer: {name: adamw}
checkpoint: {every_steps: 2000, keep: 1}
eval: {every_steps: 0, at_start: true}
log: {every_seconds: 30}
