"""Results for people to read: terminal tables, figures, LaTeX and CSV files."""
