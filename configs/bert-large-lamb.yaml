# BERT-large with LAMB, as llm-pytorch's configs/bert-large-lamb.py trains it.
# Each data folder may hold NVIDIA's _training_ and _test_ shards together: each key takes its own kind.
output_dir: runs/bert-large-pretraining
seed: 42
device: cuda  # never falls back to the CPU
tokenizer:    # the shards' vocab.txt, so that checkpoints carry it

model:
  vocab_size: 30522
  hidden_size: 1024
  num_hidden_layers: 24
  num_attention_heads: 16
  intermediate_size: 4096
  max_position_embeddings: 512
  hidden_act: gelu_new
  hidden_dropout_prob: 0.1
  attention_probs_dropout_prob: 0.1

optimizer: {name: lamb, weight_decay: 0.01, max_grad_norm: 1.0}
checkpoint: {every_steps: 500, every_minutes: 30, keep: 3}
log: {every_seconds: 30}

phases:
  - train_data: data/wikibooks/seq128
    eval_data:  # the same folder, if it has _test_ shards
    sequence_length: 128
    global_batch_size: 65536
    steps: 7038
    learning_rate: 6.0e-3
    warmup_steps: 2000
    schedule: linear

  - train_data: data/wikibooks/seq512
    eval_data:
    sequence_length: 512
    global_batch_size: 32768
    steps: 1563
    learning_rate: 4.0e-3
    warmup_steps: 200
    schedule: linear
    reset_optimizer: true
