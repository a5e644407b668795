"""The primitives that are lowered to whole algorithms: the sort, and linear algebra."""
