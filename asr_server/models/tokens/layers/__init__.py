"""Layers and kernels that the families' encoders share."""
