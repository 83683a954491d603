device: cpu
threads: 1
tokenizer: shards/tokenizer
model: {hidden_size: 4, num_hidden_layers: 1, num_attention_heads: 2, intermediate_size: 4, max_position_embeddings: 32}
phases:
  - {train_data: shards, sequence_length: 32, global_batch_size: 8, steps: 6, learning_rate: 0.1}
