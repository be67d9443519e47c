# The `paper` recipe on one Tesla K80: the same updates, accumulated within 11 GiB.
until: rnng
precision: fp32
kernels: basic
realfake:
  encoder: FacebookAI/roberta-base
  min_words: 8
  max_words: 40
  limit: 5000000  # one pass
  batch_size: 32  # and as many fakes
  learning_rate: 3.0e-5
  warmup: 0.1
  decode_bonus: 0
refine:
  max_words: 40  # one pass over whatever --sentences names
  batch_size: 32
  tests_per_sentence: 16
  learning_rate: 3.0e-5
  warmup: 0.1
  exact: true
  boundary_bonus: 0
  decode_bonus: 0
label:
  teacher: judge
  limit: 50000  # room for sections 02 to 21, and 23
rnng:
  vocabulary: 10000
  width: 650
  q_width: 256
  dropout: 0.5
  max_words: 150
  batch_size: 16
  epochs: 18
  elbo_epochs: 10
  samples: 8
  optimizer: sgd
  learning_rate: 1.0
  elbo_learning_rate: 0.1
  q_learning_rate: 1.0e-4
  elbo_q_learning_rate: 1.0e-4
  warmup: 0
  decay: 0
evaluate:
  chart_words: 80  # so that every sentence of section 23 is charted whole
