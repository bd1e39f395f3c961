"""Whether one value follows from the evidence, with a module for each kind of value."""
