# oracle-explain: a typed-in sample (counts, lam, R), or a replicate of a stored run.
defaults:
  - explain_schema
  - common
  - _self_
  - distribution: example3
  - kernel: delta
  - loss: ramp

hydra:
  help:
    header: "oracle-explain [key=value ...] walks one sample through the proof."
