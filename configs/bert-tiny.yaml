# A two-layer BERT on the sample in data/: both phases in about a minute on two cores. Run it from the checkout.
output_dir: runs/bert-tiny
tokenizer: data/sample/vocab.txt

model:
  hidden_size: 128
  num_hidden_layers: 2
  num_attention_heads: 4
  intermediate_size: 512
  max_position_embeddings: 64

checkpoint: {every_steps: 200}
eval: {every_steps: 100}
log: {every_seconds: 30}

phases:
  - train_data: data/sample/seq32
    eval_data: data/sample/seq32
    sequence_length: 32
    global_batch_size: 64
    steps: 800
    learning_rate: 1.0e-2
    warmup_steps: 80

  - train_data: data/sample/seq64
    eval_data: data/sample/seq64
    sequence_length: 64
    global_batch_size: 32
    steps: 400
    learning_rate: 1.0e-2
    warmup_steps: 30
