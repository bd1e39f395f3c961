"""The parts of an `Agent` that are no part of its public face."""
