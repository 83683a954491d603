# ALBERT-base (Lan et al., 2020) from scratch: SOP, n-gram masks, LAMB, one phase. To make the tokenizer and the shards:
#   bert_data vocab texts/ --type sentencepiece --size 30000 --output data/albert/tokenizer
#   bert_data encode texts/ --tokenizer data/albert/tokenizer --output data/albert/shards --holdout 0.01
# The model is Hugging Face's: unlike Google's, it has dropout before the sentence classifier and none after the
# feed-forward network.
output_dir: runs/albert-base
device: cuda
tokenizer: data/albert/tokenizer

model:
  model_type: albert
  embedding_size: 128
  hidden_size: 768
  num_hidden_layers: 12
  num_attention_heads: 12
  intermediate_size: 3072
  hidden_dropout_prob: 0
  attention_probs_dropout_prob: 0

# ALBERT's own LAMB has no bias correction.
optimizer: {name: lamb, bias_correction: false}
checkpoint: {every_steps: 5000}
eval: {every_steps: 5000}
log: {every_seconds: 30}

phases:
  - train_data: data/albert/shards
    eval_data: data/albert/shards
    sequence_length: 512
    global_batch_size: 4096
    steps: 125000
    learning_rate: 1.76e-3
    warmup_steps: 3125
    masking: ngram
    sentence_task: sop
