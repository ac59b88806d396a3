"""The suite on a user's own model: `audit` judges each of its calls, and `compare` a port's layers."""
