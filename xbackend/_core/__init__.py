"""How an op is declared and bound. Nothing here declares an op or knows a framework."""
