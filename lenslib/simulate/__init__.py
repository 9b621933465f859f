"""Seeded mocks with truth tables, and injection into real data."""
