"""Shows results to a person. A view turns a result into a document, and a format writes any document."""
