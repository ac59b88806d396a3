"""The ops, a file a family. A method's body is its composed default."""
