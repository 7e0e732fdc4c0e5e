"""The hooks that make pytest and xdist drive the engine."""
