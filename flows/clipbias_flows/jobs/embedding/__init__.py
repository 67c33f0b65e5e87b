"""From a source to stored vectors."""
