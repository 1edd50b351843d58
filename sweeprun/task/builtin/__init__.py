"""One file for each task that sweeprun runs compiled. `registry` lists them."""
