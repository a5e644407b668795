"""The parts of SciPy that models use. Each is registered once the user has imported it."""
