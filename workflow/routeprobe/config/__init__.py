"""Settings, and the names of the study's conditions."""
