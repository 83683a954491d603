# Goes on pretraining the public ModernBERT on your own text, with documents whole up to 8,192 tokens:
#   hf download answerdotai/ModernBERT-base --local-dir models/ModernBERT-base
#   bert_data encode TEXT... --tokenizer models/ModernBERT-base --output data/domain --holdout 0.01
# The rate and the batch are starting points. The public model has been through its decay, so the rate warms up again.
# Until the last tenth of the run has begun, you may raise `epochs` and run the same command.
output_dir: runs/modernbert-continued
init_from: models/ModernBERT-base

optimizer: {name: stable_adamw, beta1: 0.9, beta2: 0.98, epsilon: 1.0e-6, weight_decay: 1.0e-6, max_grad_norm: 0}
eval: {at_start: true}
log: {every_seconds: 30}

phases:
  - train_data: data/domain
    eval_data: data/domain
    sequence_length: 8192
    global_batch_tokens: 262144
    epochs: 3
    mlm_probability: 0.3
    learning_rate: 1.0e-4
    warmup_steps: 20
    schedule: wsd
    decay_ratio: 0.1
