"""Recipes, their defaults, and what tells one run from another."""
