"""Reading and writing: data tables, model files, and the atomic writer under both."""
