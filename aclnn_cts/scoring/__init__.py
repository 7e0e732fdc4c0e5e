"""Does the suite catch faults? Those of the stand-in, defects modelled in Python, and automatic mutants."""
