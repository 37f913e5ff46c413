"""Charts as inline SVG. They use attributes alone, which Jenkins' policy allows, and say nothing by colour alone."""
