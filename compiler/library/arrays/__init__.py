"""Making arrays, rearranging them, and picking from them."""
