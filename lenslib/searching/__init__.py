"""From a user's files to a ranked table, with a shipped finder. Nothing here starts Keras."""
