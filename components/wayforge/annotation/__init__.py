"""The optional VLM annotator (ABot-N1 4.2.2). Whatever it writes is checked, and marked as model-labelled."""
