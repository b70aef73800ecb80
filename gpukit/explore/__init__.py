"""The explorer: widgets that start runs and browse them. `page.explorer` puts them together."""
