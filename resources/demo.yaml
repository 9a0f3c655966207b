# A whole study that a laptop runs in minutes: make demo
output: results/demo
dataset: {source: synthetic, limit: 32}
models: [smolvlm-256m]
generation: {max_new_tokens: 16}
