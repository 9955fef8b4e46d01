"""What a run read besides its data: recording it, and checking later whether it is the same."""
