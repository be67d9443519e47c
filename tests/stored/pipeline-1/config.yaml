format_version: 1
command: run
fingerprints:
  corpus: 23f5b593b6a85ac8be4a908957615e35
  sentences: 23f5b593b6a85ac8be4a908957615e35
  gold: e369fe3cca1d22dd510def9284cfe234
  model: bf69eaf7159b69ed4aa097ca0d871292
format: auto
tokenized: false
encoding: utf-8
column: null
precision: auto
kernels: auto
config: quickstart
seed: 0
micro_batch_tokens: null
corpus:
- text.txt
sentences:
- text.txt
gold:
- trees.txt
out: pipeline
model: start
until: refine
realfake:
  format: auto
  tokenized: false
  encoding: utf-8
  column: null
  min_words: 6
  max_words: 16
  limit: null
  workers: null
  precision: auto
  kernels: auto
  config: quickstart
  seed: 0
  micro_batch_tokens: null
  out: pipeline/realfake
  steps: 200
  batch_size: 16
  learning_rate: 5.0e-05
  warmup: 0.1
  decode_bonus: 0.1
  checkpoint_every: 100
  checkpoint_minutes: 15.0
  keep_checkpoints: 1
  gradient_checkpointing: false
  corpus:
  - text.txt
  encoder: distilbert/distilroberta-base
refine:
  format: auto
  tokenized: false
  encoding: utf-8
  column: null
  min_words: 3
  max_words: 10
  limit: 5000
  workers: null
  precision: auto
  kernels: auto
  config: quickstart
  seed: 0
  micro_batch_tokens: null
  out: pipeline/refine
  steps: 1
  batch_size: 6
  learning_rate: 2.0e-05
  warmup: 0.1
  decode_bonus: 0.1
  checkpoint_every: 10
  checkpoint_minutes: 15.0
  keep_checkpoints: 1
  gradient_checkpointing: true
  model: start
  sentences:
  - text.txt
  tests_per_sentence: 32
  boundary_bonus: 0.2
  exact: false
evaluate:
  max_words: 15
  chart_words: 60
