# Goes on pretraining a public model on your own text. Encode that with the model's tokenizer first:
#   hf download google-bert/bert-base-uncased --local-dir models/bert-base-uncased
#   bert_data encode TEXT... --tokenizer models/bert-base-uncased --output data/domain --holdout 0.01
# The rate is a starting point: far below pretraining's, so that the model keeps what it knows.
output_dir: runs/continued
init_from: models/bert-base-uncased

optimizer: {name: adamw}
eval: {at_start: true}
log: {every_seconds: 30}

phases:
  - train_data: data/domain
    eval_data: data/domain
    sequence_length: 512
    global_batch_size: 256
    epochs: 3
    learning_rate: 1.0e-4
    warmup_ratio: 0.06
    sentence_task: none
    # To replay general text, and to see how much of it the model forgets, use these in place of train_data, eval_data
    # and epochs. docs/mixtures.md explains them.
    # train_data:
    #   - {name: domain, path: data/domain, weight: 0.8}
    #   - {name: general, path: data/general, weight: 0.2}
    # eval_data: {domain: data/domain, general: data/general}
    # tokens: 1B
