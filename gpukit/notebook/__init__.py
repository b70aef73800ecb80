"""Running the notebooks: `lab` is the side inside the kernel, and `execute` the side outside."""
