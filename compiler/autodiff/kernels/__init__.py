"""Gradients derived from the body of a kernel."""
