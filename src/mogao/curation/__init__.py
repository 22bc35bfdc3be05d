"""Manual curation, stored as small text files in git: screening decisions, releases and user study votes."""
