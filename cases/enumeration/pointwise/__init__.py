"""The pointwise family's own cases, whose ids are released."""
