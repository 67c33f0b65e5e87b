"""What queries say: which name a group, and which are about no person."""
