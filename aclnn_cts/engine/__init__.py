"""Plan a run, and take its cases through the backends. Nothing here knows pytest."""
