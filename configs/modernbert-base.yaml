# ModernBERT-base (Warner et al., 2024) from scratch, with the published phases: 1,024 tokens, the extension to 8,192,
# and the decay. To make the tokenizer and the shards:
#   bert_data vocab texts/ --type bpe --size 50368 --output data/modernbert/tokenizer
#   bert_data encode texts/ --tokenizer data/modernbert/tokenizer --output data/modernbert/shards --holdout 0.0001
# The last two phases learn the long context only from documents that are long, so give them such data.
#
# Where this differs from the published run:
# - That cut a long document off. Here it goes on in further rows.
# - That masked each token by its own draw, special ones too, and evaluated with 15%. Here each row has 30% of its length
#   masked, in evaluation too. `bert_model evaluate` masks 15%.
# - That grew the batch by whole micro-batches, and here it grows a little in every step.
output_dir: runs/modernbert-base
device: cuda
tokenizer: data/modernbert/tokenizer

model:
  model_type: modernbert
  hidden_size: 768
  num_hidden_layers: 22
  num_attention_heads: 12
  intermediate_size: 1152
  max_position_embeddings: 8192
  global_rope_theta: 10000  # until phase 2
  attention_output_dropout: 0.1

optimizer: {name: stable_adamw, beta1: 0.9, beta2: 0.98, epsilon: 1.0e-6, weight_decay: 1.0e-5, max_grad_norm: 0}
checkpoint: {every_steps: 4000}
eval: {every_steps: 4000}
log: {every_seconds: 30}

phases:
  - train_data: data/modernbert/shards
    eval_data: data/modernbert/shards
    sequence_length: 1024
    global_batch_tokens: 4718592  # 4,608 full rows
    batch_warmup: {from: 786432, tokens: 50B}
    tokens: 1.719T
    mlm_probability: 0.3
    learning_rate: 8.0e-4
    warmup_tokens: 3B
    schedule: wsd
    decay_steps: 0

  - train_data: data/modernbert/shards
    eval_data: data/modernbert/shards
    sequence_length: 8192
    global_rope_theta: 160000
    global_batch_tokens: 4718592  # 576 full rows
    tokens: 250B
    mlm_probability: 0.3
    learning_rate: 3.0e-4
    schedule: wsd
    decay_steps: 0
    reset_optimizer: false

  - train_data: data/modernbert/shards
    eval_data: data/modernbert/shards
    sequence_length: 8192
    global_batch_tokens: 4718592  # 576 full rows
    tokens: 50B
    mlm_probability: 0.3
    learning_rate: 3.0e-4
    schedule: wsd
    decay_ratio: 1
    decay_shape: 1-sqrt
    final_learning_rate: 3.0e-7
    reset_optimizer: false
