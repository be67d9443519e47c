# The `cpu` recipe's ingredients, scaled to Gigaword and GPUs, with four restarts.
# It has not been run at this scale: the sizes are a starting point, and not a result.
until: distill
restarts: 4
tests: cleft-was,coordination,it
punctuation_penalty: 0.15
realfake:
  encoder: FacebookAI/roberta-base
  limit: 1000000
  decode_bonus: 0.1
refine:
  min_words: 6
  max_words: 30
  steps: 128  # few, since the lean to the right grows with every step; watch right_branching
  batch_size: 64
  tests_per_sentence: 32
  decay: 0.5
  boundary_bonus: 0.1
  fade: true
  blend: 0.3
teach:
  judge_sentences: 10000
  min_words: 6
  max_words: 40
  student_sentences: 200000
distill:
  batch_size: 64
