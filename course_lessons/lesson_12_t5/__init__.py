"""Lesson 12: RMSNorm, relative position buckets, teacher forcing and cross-attention masks."""
