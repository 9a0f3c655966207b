"""A vision-language model at work.

- `loading/` opens a checkpoint, and `families/` says how each family differs.
- `chat` and `tokens` turn a prompt into tokens, and `image_features` encodes its image.
- `forced` holds the two answers that a margin is taken between.
- `reader` runs them, `cache` keeps what was read, `decoding` writes responses, and `batching` groups the claims.
- `recurrent` keeps the states of layers without keys. `slow_paths` stand in for the `fast_paths` that a model fails.
- `sites` names the places inside a model, and `hooks` reads or edits them.
- `attention` reports attention weights, and `attention_maps` lays them over the image.
"""
