"""The calculus: declarations in, frozen records of named expressions out."""
