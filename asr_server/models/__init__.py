"""The models. base.py is the seam: all that the rest of the program knows of one."""
