"""Search: finding tools by what they do, through embeddings, keywords and learning from use."""
