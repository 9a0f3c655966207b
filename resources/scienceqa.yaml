# ScienceQA's questions with images, from the hub's Parquet file: a multiple-choice benchmark.
output: results/scienceqa
dataset:
  source: custom
  path: scienceqa/test.parquet
  # Our name, then the file's. These are known without being named: change them for another benchmark.
  # `answer` counts the options from 0, which is seen from the whole file.
  columns: {question: question, options: choices, answer: answer, image: image, hint: hint}
slices: [subject]
models: [smolvlm-256m]
formats: [basic_chart]  # the dataset's own image
answers: {rule: exact}
generation: {max_new_tokens: 16}
