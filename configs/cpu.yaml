# The most accurate parser for two processor cores and well under an hour. It ends on a student.
until: distill
tests: cleft-was,coordination,it
punctuation_penalty: 0.15
realfake:
  encoder: FacebookAI/roberta-base
  max_words: 24
  steps: 300
  decode_bonus: 0.1
  checkpoint_every: 100
  keep_checkpoints: 1
refine:
  min_words: 6
  max_words: 16
  steps: 64
  batch_size: 12
  tests_per_sentence: 20
  decay: 0.5
  boundary_bonus: 0.1
  fade: true
  blend: 0.3
  gradient_checkpointing: false
  checkpoint_every: 20
  keep_checkpoints: 1
teach:
  judge_sentences: 400
  min_words: 8
  max_words: 22
distill:
  keep_checkpoints: 1
evaluate:
  judges: false  # a judge needs as long for 600 newspaper sentences as this recipe does to train it
