# RoBERTa-base (Liu et al., 2019) from scratch, with fairseq's recipe for a batch of 2048: full sentences, fresh masks,
# no sentence task, AdamW, one phase. To make the tokenizer and the shards:
#   bert_data vocab texts/ --type bpe --size 50265 --output data/roberta/tokenizer
#   bert_data encode texts/ --tokenizer data/roberta/tokenizer --output data/roberta/shards --holdout 0.001
#
# Where this differs from fairseq:
# - It fills a row with whole lines, ends each with </s>, and puts one more between documents. Here the unit is a
#   sentence, and only a document's end has a </s>.
# - It leaves out or refuses a line that is longer than a row. Here that goes on in the next row.
# - Its rows are the same in every epoch. Here a few percent of them come twice in an epoch, and not the same ones.
# - It rounds 15% of a row's length up or down at random, and here it is rounded to the nearest number.
# - It decays the biases and norms too, and adds epsilon before the bias correction.
output_dir: runs/roberta-base
device: cuda
tokenizer: data/roberta/tokenizer

model:
  model_type: roberta
  hidden_size: 768
  num_hidden_layers: 12
  num_attention_heads: 12
  intermediate_size: 3072
  max_position_embeddings: 514  # the first token takes row 2
  type_vocab_size: 1
  hidden_act: gelu
  layer_norm_eps: 1.0e-5

optimizer: {name: adamw, beta1: 0.9, beta2: 0.98, epsilon: 1.0e-6, weight_decay: 0.01, max_grad_norm: 0}
checkpoint: {every_steps: 5000}
eval: {every_steps: 5000}
log: {every_seconds: 30}

phases:
  - train_data: data/roberta/shards
    eval_data: data/roberta/shards
    sequence_length: 512
    global_batch_size: 2048
    steps: 125000
    learning_rate: 5.0e-4
    warmup_steps: 10000
    schedule: linear
    sentence_task: none
    full_sentences: true
