"""Named rewrites that hold for real numbers, though not for floats. `engine` applies them."""
