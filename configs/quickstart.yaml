# A small but real run for a laptop: a six-layer encoder, short sentences and few steps.
until: distill
tests: cleft-was,coordination,it
punctuation_penalty: 0.15
realfake:
  encoder: distilbert/distilroberta-base
  min_words: 6
  max_words: 16
  steps: 200
  batch_size: 16
  learning_rate: 5.0e-5
  decode_bonus: 0.1
  checkpoint_every: 100
  keep_checkpoints: 1
refine:
  min_words: 6
  max_words: 10
  steps: 24
  batch_size: 6
  tests_per_sentence: 32
  learning_rate: 2.0e-5
  boundary_bonus: 0.2
  decode_bonus: 0.1
  gradient_checkpointing: false
  keep_checkpoints: 1
teach:
  judge_sentences: 250
  min_words: 6
  max_words: 18
  student_sentences: 2000
distill:
  steps: 300
  keep_checkpoints: 1
evaluate:
  max_words: 15
