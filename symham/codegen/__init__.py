"""Records of expressions in, compiled modules out."""
