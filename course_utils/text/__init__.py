"""Tokenizers, word vectors, corpora and text metrics."""
