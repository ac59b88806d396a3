"""What the declarations of several families have in common."""
