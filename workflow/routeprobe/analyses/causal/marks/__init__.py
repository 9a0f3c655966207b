"""Did the model look at the right bars?"""
