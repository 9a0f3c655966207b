"""The kinds of answer: how each is read from a response, scored and set against its foil."""
