"""Measuring, removing, restoring and synthesising grain."""
