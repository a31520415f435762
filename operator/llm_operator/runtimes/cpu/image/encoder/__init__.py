"""Embedding and reranking with BERT-like encoders."""
