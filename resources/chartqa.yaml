# ChartQA's test split, on each chart, on its table as text, and with no evidence.
output: results/chartqa
dataset:
  source: chartqa
  path: ChartQA Dataset/test  # holds test_human.json, test_augmented.json, png/ and tables/
# The hub's Parquet files hold the charts, but no tables:
#   dataset: {source: custom, path: test.parquet}
# There, slice by human_or_machine (HuggingFaceM4/ChartQA) or by type (lmms-lab/ChartQA).
slices: [split]  # human or augmented
models: [smolvlm-256m]
formats: [table, basic_chart]
answers: {rule: relaxed}
generation: {max_new_tokens: 16}
