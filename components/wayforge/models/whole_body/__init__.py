"""TANGO's whole-body model: a VLM, and a flow-matching expert that moves all 29 joints."""
