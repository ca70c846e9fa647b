"""Choosing the crops by which to judge a frame, and scoring a result against its original."""
