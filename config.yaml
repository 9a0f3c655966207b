# The paper's study. A file given with --configfile needs to hold only what differs.
# Relative paths start at the working folder.

output: results/paper

dataset:
  source: scitabalign_plus  # or scitab, synthetic, custom
  path: null     # the data on disk; null downloads scitabalign_plus or scitab
  url: null      # a mirror to download from
  limit: null    # keep at most this many claims that have every format; groups stay whole
  seed: 0        # for synthetic claims, the choice under limit, and mismatched evidence
  decimal: null  # "." or ",": settles cells such as 1,234 in custom tables

models: [qwen2.5-vl-7b, qwen2.5-vl-32b, internvl3-8b]  # picks from the registry

# checkpoint: a hub name or a folder
# layers:     the decoder's layers, checked against config.json
# gpus:       GPUs to ask for, or 0 for the CPU; unset is one on a cluster, and locally one if there is one
# revision:   a hub branch, tag or commit; unset is the latest
# dtype:      bfloat16 or float32; unset is bfloat16 on a GPU and float32 on the CPU
# image:      arguments for the model's image processor, which set the image's size (docs/own-model.md)
model_registry:
  qwen2.5-vl-7b: {checkpoint: Qwen/Qwen2.5-VL-7B-Instruct, layers: 28, gpus: 1}
  qwen2.5-vl-32b: {checkpoint: Qwen/Qwen2.5-VL-32B-Instruct, layers: 64, gpus: 2}
  internvl3-8b: {checkpoint: OpenGVLab/InternVL3-8B-hf, layers: 28, gpus: 1}
  smolvlm-256m: {checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct, layers: 30, image: {do_image_splitting: false}}

formats: [table, basic_chart, chart_symbol, line_chart, swapped_chart]
chain_of_thought: true  # also run basic charts with the chain-of-thought prompt

prompts:  # paths of your own templates; null takes the paper's, in resources/prompts
  system: null
  table: null             # holds {table} and {claim}
  chart: null             # these three hold {claim}
  claim_only: null
  chain_of_thought: null
  chart_captions: false   # put "Image Caption: ..." after each chart

generation:  # always greedy
  max_new_tokens: 1024
  repetition_penalty: 1.0  # replaces the checkpoint's own

extraction:  # changing these extracts nothing again
  device: auto        # cpu runs every model on the CPU, whatever its gpus
  batch_size: null    # most claims in a batch; null is 64 on a GPU and 8 on the CPU
  batch_tokens: null  # most prompt tokens in a batch; null is 65536 on a GPU and 1024 on the CPU

probe:
  C: 1.0              # inverse strength of the L2 penalty
  solver: exact       # or lbfgs: scikit-learn as the paper ran it, which is far slower
  standardize: false  # scale on each training fold under the paper's protocol; the controlled one always does
  layers: all         # or a list; 0 is the embedding output
  layers_per_job: 16  # changes no number
  folds: null         # a number gives stratified k-fold in place of leave-one-out

controls:
  enabled: true       # the controlled protocol, its baselines and the verdicts
  permutations: 200   # label shuffles within groups; 0 skips the test
  paper_shuffles: 20  # how many of them are also scored under the paper's protocol
  bootstrap: 2000     # resamples of whole groups behind each interval
  folds: 5            # folds of whole groups
  seed: 0             # for folds, shuffles, resamples and error examples

interventions:
  knockout: false
  patching: false
  window: 5      # layers in a knockout window
  stride: 2      # layers between windows, and between patched layers
  claims: 64     # claims to intervene on; groups stay whole
  formats: null  # null is all of the study's formats
