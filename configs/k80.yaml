# The `paper` recipe on one Tesla K80: the same updates, accumulated within 11 GiB.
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
evaluate:
  chart_words: 80  # so that every sentence of section 23 is charted whole
