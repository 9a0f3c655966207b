# Every remedy for SmolVLM-500M on ChartQA, sized for a CPU: the run behind docs/results.md.
output: results/chartqa-remedies
dataset:
  source: chartqa
  path: ChartQA Dataset/test
slices: [split]
models: [smolvlm-500m]
model_registry:
  smolvlm-500m: {dtype: bfloat16}
formats: [table, basic_chart]
answers: {rule: relaxed}
generation: {max_new_tokens: 16}
errors: {enlarge: false}
diagnosis: {sets: 16, skills: [compare]}
remedies: {enabled: true}
interventions: {repair: true, formats: [basic_chart]}
tuning: {enabled: true, parts: [projector, decoder], steps: 30, batch: 4, sets: 0}
