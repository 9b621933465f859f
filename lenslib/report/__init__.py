"""Plot style, galleries, figure provenance and the ledger."""
