"""Per framework: how it spells each op, and apart from that the repairs that it needs."""
