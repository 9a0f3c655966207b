# The settings behind this folder, which release 662934c wrote with the first release's model. Its figures, pages,
# typeset tables, logs, image cache and the CPU work in store/ are left out.
output: output
dataset: {source: comparisons, limit: 16}
models: [tiny]
model_registry:
  tiny: {checkpoint: model, layers: 2, gpus: 0, image: {do_image_splitting: false}}
formats: [table, basic_chart]
chain_of_thought: false
generation: {max_new_tokens: 2}
controls: {permutations: 3, paper_shuffles: 1, bootstrap: 100}
interventions: {knockout: true, patching: true, repair: true, formats: [basic_chart]}
