"""The trained finders and what they see of their inputs. Nothing here starts Keras."""
