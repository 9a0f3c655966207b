# A study that a laptop runs in minutes: make demo
output: results/demo
dataset: {source: comparisons, limit: 128}
models: [smolvlm-256m]
formats: [basic_chart]  # the trials ask from the table
chain_of_thought: false
prompts:
  system: resources/demo/system.txt
  table: resources/demo/table.txt
  chart: resources/demo/chart.txt
  claim_only: resources/demo/claim_only.txt
answers: {supported: "Yes", refuted: "No", prefix: " "}
generation: {max_new_tokens: 4}
errors: {enabled: true, sample: 20, enlarge: false}  # an enlarged chart costs this model five images
controls: {permutations: 0}
