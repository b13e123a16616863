"""The gate, which every loss of a label passes: waits, causes and the brake."""
