"""Records of pairs in JSON."""
