"""With --quick this is found in place of torch, by the tests and every process that they start."""

raise ImportError("A quick test may not load a real model. Mark it `model`, or use the stand-in.")
