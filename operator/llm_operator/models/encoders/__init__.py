"""BERT-like encoders, which compute embeddings or rerank documents."""
