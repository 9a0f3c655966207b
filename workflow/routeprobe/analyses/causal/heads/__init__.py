"""Which attention heads carry the difference between a chart and its twin?"""
