"""Composable Kernel's instance tables and tile_engine's configurations, as specs."""
