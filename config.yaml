# The paper's study. A file given with --configfile needs to hold only what differs.
# Relative paths start at the working folder.

output: results/paper

dataset:
  source: scitabalign_plus  # or scitab, synthetic, comparisons, chartqa, custom
  path: null     # the data on disk; null downloads scitabalign_plus or scitab
  url: null      # a mirror to download from
  limit: null    # keep at most this many claims that have every format; groups stay whole
  seed: 0        # for synthetic claims, the choice under limit, and mismatched evidence
  decimal: null  # "." or ",": settles cells such as 1,234 in custom tables
  separator: null  # what separates the cells of custom tables, where it is not a comma, a semicolon or a tab
  skip_labels: []  # labels whose claims are left out of a custom file, such as "not enough info"
  columns: {}    # what a custom file calls its columns, such as {question: query, answer: label}
  unseen_by: []  # adapters that routeprobe tuned; the groups that they saw are left out

models: [qwen2.5-vl-7b, qwen2.5-vl-32b, internvl3-8b]  # names in the registry, hub names or folders
responses: {}  # by name, logs of answers to questions that were given elsewhere (docs/questions.md)

# checkpoint: a hub name or a folder; with an endpoint, the server's name for the model
# layers:     the decoder's layers; unset is what config.json says
# gpus:       GPUs to ask for, or 0 for the CPU; unset is as many as the weights need, if they are there
# revision:   a hub branch, tag or commit; unset is the latest
# dtype:      bfloat16 or float32; unset is bfloat16 on a GPU and float32 on the CPU
# image:      arguments for the model's image processor, which set the image's size (docs/own-model.md)
# adapter:    a folder with a LoRA adapter for the checkpoint
# For a model on an OpenAI-compatible server (docs/served.md):
# endpoint:         its address, such as http://localhost:8000/v1
# api_key_variable: the environment variable that holds its key; unset sends no key
# concurrency:      most requests at once; 8
# timeout:          seconds to wait for a reply; 180
# request:          further parameters of each request, such as {reasoning_effort: low}
model_registry:
  qwen2.5-vl-7b: {checkpoint: Qwen/Qwen2.5-VL-7B-Instruct, layers: 28, gpus: 1}
  qwen2.5-vl-32b: {checkpoint: Qwen/Qwen2.5-VL-32B-Instruct, layers: 64, gpus: 2}
  internvl3-8b: {checkpoint: OpenGVLab/InternVL3-8B-hf, layers: 28, gpus: 1}
  smolvlm-256m: {checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct, layers: 30, image: {do_image_splitting: false}}
  # Registered too, unless an entry of yours with a checkpoint has this name:
  # smolvlm-500m: {checkpoint: HuggingFaceTB/SmolVLM-500M-Instruct, layers: 32, image: {do_image_splitting: false}}

formats: [table, basic_chart, chart_symbol, line_chart, swapped_chart]  # these five, and any in the registry
reference: table  # the format that the others are compared with

# Formats of your own (docs/own-study.md), such as `scan: {image: scan, label: Scanned page}`.
# image:  a column of image files; or one of the four charts, or `table` for the table as a picture
# text:   a column of text; or the table as `table`, `markdown`, `csv` or `latex`
# label:  its name in figures and tables
# prompt: the path of a template with {claim}, and with {text} if the format has text
format_registry: {}

chain_of_thought: true  # also run basic charts with the chain-of-thought prompt

prompts:  # paths of your own templates; null takes the paper's, in resources/prompts
  system: null
  table: null             # holds {table} and {claim}
  chart: null             # these three hold {claim}
  claim_only: null
  chain_of_thought: null
  read: null              # holds {cell}: how the trials ask for one value (docs/errors.md)
  chart_captions: false   # put "Image Caption: ..." after each chart

answers:
  kind: binary          # the kind of answer
  supported: Supported  # the two words that the prompts ask for
  refuted: Refuted
  prefix: "<ans> "      # what the model writes before its answer
  follow_up: false      # where a response can't be read, ask the model for its final answer
  # For questions, `rule` is the benchmark's way of scoring: relaxed (the default), exact or anls.

generation:  # always greedy
  max_new_tokens: 1024
  repetition_penalty: 1.0  # replaces the checkpoint's own
  thinking: null  # true or false tells the chat template; null leaves its default

extraction:  # changing these extracts nothing again
  device: auto        # cpu runs every model on the CPU, whatever its gpus
  batch_size: null    # most claims in a batch; null is 64 on a GPU and 8 on the CPU
  batch_tokens: null  # most prompt tokens in a batch; null is 65536 on a GPU and 1024 on the CPU
  jobs_per_model: 1   # GPU jobs for each model; above 1, every condition is split into that many shards (docs/cluster.md)

probe:
  C: 1.0              # inverse strength of the L2 penalty
  solver: exact       # or lbfgs: scikit-learn as the paper ran it, which is far slower
  standardize: false  # scale on each training fold under the paper's protocol; the controlled one always does
  layers: all         # or a list; 0 is the embedding output
  layers_per_job: 33  # changes no number
  folds: null         # a number gives stratified k-fold in place of leave-one-out

controls:
  enabled: true       # the controlled protocol, its baselines and the verdicts
  permutations: 200   # label shuffles within groups; 0 skips the test
  paper_shuffles: 20  # how many of them are also scored under the paper's protocol
  bootstrap: 2000     # resamples of whole groups behind each interval
  folds: 5            # folds of whole groups
  seed: 0             # for folds, shuffles, resamples and error examples

diagnosis:
  enabled: true
  sets: 40       # counterbalanced sets of four claims, cut from the study's tables
  shape: [4, 1]  # rows and columns of values in each; a list of such pairs gives a diagnosis for each
  skills: null   # any of compare, read, extreme, count, difference and trend; null is [compare], or with
                 # questions the skills that hold most of each model's errors
  add_image_states: false  # add what `lost_in` needs to files stored without it; only images are encoded again

errors:  # the trials that say why each wrong answer was wrong (docs/errors.md)
  enabled: null  # null is on for questions, and for claims once the target `errors` has been asked for
  sample: null   # right answers that get the trials too; null is a tenth of them, and at least 30
  enlarge: true  # also ask at more pixels; it is the dearest trial, and decides no cause
  stand_ins: {}  # by a log's name, the one of `models` whose trials stand for it

remedies:  # prompts that may fix wrong answers, scored on held-out charts (docs/remedies.md)
  enabled: null  # null is off until the target `remedies` has been asked for
  only: null     # null is all of strict_format, larger_image, transcribe and arithmetic

tuning:  # a LoRA that is trained on your own data (docs/tuning.md)
  enabled: null   # null is off until the target `tuning` has been asked for
  formats: null   # each gets an adapter; null is those with an image
  parts: null     # null is projector and decoder, and encoder where the chart is lost there
  steps: 400      # at most, for each LoRA that is tried
  batch: 16
  rank: 16
  rate: null      # null follows the model's width, and is 0.00013 for a 7B model
  sets: 100       # drawn sets top each failing skill up to this many sets of four rows
  compare: false  # a second study, in tuned/: the tuned model beside its base, on the held-out groups

interventions:
  knockout: false
  patching: false
  trace: false   # follow the difference between twin charts, by layer
  heads: false   # find the attention heads that carry it; this brings the trace and the test of the marks along
  repair: false  # try to fix the diagnosed fault at prediction time
  window: 5      # layers in a knockout window
  stride: 2      # layers between windows, and between patched or traced layers
  claims: 64     # claims to intervene on; groups stay whole
  formats: null  # null is all of the study's formats

slices: []    # columns of a custom claims file; scores are given for each of their values
variants: {}  # by name, the settings that differ, such as `strong: {probe: {C: 0.01}}`
