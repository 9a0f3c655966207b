# How SmolVLM-500M compares two drawn bars: the stage, the part, the trace, the heads and the marks.
output: results/smolvlm-parts
dataset: {source: comparisons, limit: 96}
models: [smolvlm-500m]
model_registry:
  smolvlm-500m: {dtype: bfloat16}
formats: [basic_chart]
chain_of_thought: false
prompts:
  system: resources/demo/system.txt
  table: resources/demo/table.txt
  chart: resources/demo/chart.txt
  claim_only: resources/demo/claim_only.txt
answers: {supported: "Yes", refuted: "No", prefix: " "}
generation: {max_new_tokens: 2}
controls: {enabled: false}
interventions: {heads: true, claims: 32, stride: 4}
