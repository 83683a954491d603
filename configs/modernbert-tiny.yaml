# A three-layer ModernBERT on the sample in data/, with the published recipe's three phases in small. It takes about a
# minute on two cores. Run it from the checkout. For your own text, point the tokenizer and the data at these:
#   bert_data vocab TEXT... --type bpe --size 4096 --output data/tiny/tokenizer
#   bert_data encode TEXT... --tokenizer data/tiny/tokenizer --output data/tiny/shards --holdout 0.05
output_dir: runs/modernbert-tiny
tokenizer: data/sample/bpe/tokenizer

model:
  model_type: modernbert
  hidden_size: 128
  num_hidden_layers: 3
  num_attention_heads: 4
  intermediate_size: 192
  max_position_embeddings: 256
  global_attn_every_n_layers: 2
  local_attention: 16
  global_rope_theta: 10000

optimizer: {name: stable_adamw, beta1: 0.9, beta2: 0.98, epsilon: 1.0e-6, weight_decay: 1.0e-5, max_grad_norm: 0}
checkpoint: {every_steps: 200}
eval: {every_steps: 100}
log: {every_seconds: 30}

phases:
  - train_data: data/sample/bpe
    eval_data: data/sample/bpe
    sequence_length: 64
    global_batch_tokens: 2048
    batch_warmup: {from: 512, steps: 100}
    tokens: 1M
    mlm_probability: 0.3
    learning_rate: 3.0e-3
    warmup_steps: 40
    schedule: wsd
    decay_steps: 0

  - train_data: data/sample/bpe
    eval_data: data/sample/bpe
    sequence_length: 256
    global_rope_theta: 160000
    global_batch_tokens: 2048
    tokens: 200K
    mlm_probability: 0.3
    learning_rate: 1.5e-3
    schedule: wsd
    decay_steps: 0
    reset_optimizer: false

  - train_data: data/sample/bpe
    eval_data: data/sample/bpe
    sequence_length: 256
    global_batch_tokens: 2048
    tokens: 200K
    mlm_probability: 0.3
    learning_rate: 1.5e-3
    schedule: wsd
    decay_ratio: 1
    reset_optimizer: false
