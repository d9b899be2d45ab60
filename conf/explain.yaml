# oracle-explain: a typed-in sample (counts, lam, R), or a replicate of a stored run.
defaults:
  - explain_schema
  - common
  - _self_
  - distribution: example3
  - kernel: delta
  - loss: ramp

counts: null
n: null
lam: null
R: null
comparator: null
epsilon: null

run: null
replicate: tightest  # or sharpest, or an index

hydra:
  help:
    header: "oracle-explain [key=value ...] walks one sample through the proof."
