"""Trees and curves as text, SVG and LaTeX."""
