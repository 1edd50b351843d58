"""`sweeprun export`: a robot and its policy, to be played without sweeprun."""
