"""From the states that an agent reports, and the baseline, to faults and a verdict."""
