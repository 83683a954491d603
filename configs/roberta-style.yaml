# BERT-large trained as llm-pytorch's RoBERTa recipe does it: fresh masks, no sentence task, AdamW, one phase.
# docs/data.md shows how to make the tokenizer and the shards.
output_dir: runs/roberta-style
device: cuda
tokenizer: data/corpus/tokenizer

model:
  hidden_size: 1024
  num_hidden_layers: 24
  num_attention_heads: 16
  intermediate_size: 4096

optimizer: {name: adamw, epsilon: 1.0e-8}
checkpoint: {every_steps: 2000}
eval: {every_steps: 2000}
log: {every_seconds: 30}

phases:
  - train_data: data/corpus/shards
    eval_data: data/corpus/shards
    sequence_length: 512
    global_batch_size: 8192
    steps: 100000
    learning_rate: 4.0e-4
    warmup_steps: 30000
    sentence_task: none
