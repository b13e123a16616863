"""What the commands print, as typed values."""
