"""Each format writes any document: for a terminal, as Markdown, as a page, or in a notebook."""
