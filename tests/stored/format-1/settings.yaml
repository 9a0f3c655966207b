# The settings behind these files. The model was a tiny random Idefics3.
dataset: {source: synthetic, limit: 4}
models: [tiny]
model_registry:
  tiny: {checkpoint: tiny-model, layers: 2, gpus: 0}
formats: [basic_chart]
chain_of_thought: false
generation: {max_new_tokens: 2}
controls: {enabled: false}
interventions: {knockout: true, patching: true}
