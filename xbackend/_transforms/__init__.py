"""What changes how an op is run or differentiated, whatever the op is."""
