"""Pictures of layouts: a self-contained HTML page, and text for the terminal."""
