"""Which files a study has, and which of them are out of date."""
